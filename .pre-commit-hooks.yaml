# The whole project is gated, since a change to one file can break another that includes it.
- id: gpucompat-gate
  name: gpucompat gate
  description: Refuses a commit whose GPU stack would not run. Needs gpucompat on PATH, which its wheel provides.
  entry: gpucompat gate
  language: system
  pass_filenames: false
  files: (?i)(dockerfile|containerfile|\.(txt|toml|lock|ya?ml|sh|bash|slurm|sbatch|sl|job|pbs)$|setup\.py$|\.python-version$)
