name: gpucompat gate
description: Fails a change whose GPU stack would not run on your hosts.
inputs:
  paths:
    description: Files, folders or image archives, one on a line.
    default: .
  terms:
    description: Terms such as driver=535.104.05 or gpu=A100, one on a line.
    default: ""
  fleet:
    description: A fleet file.
    default: ""
  pools:
    description: Pools of the fleet file or the service, one on a line.
    default: ""
  server:
    description: The service, as HOST:PORT.
    default: ""
  credential:
    description: A read token for the service. Pass it from a secret.
    default: ""
  arguments:
    description: Further arguments of `gpucompat gate`, one on a line.
    default: ""
  base:
    description: The revision to compare with, or "off". By default, the pull request's base.
    default: ""
  wheel:
    description: The path or URL of gpucompat's wheel. Without it or a binary, one is built and cached.
    default: ""
  binary:
    description: A gpucompat that is on the runner already.
    default: ""
outputs:
  verdict:
    description: compatible, conditional, incompatible or unknown; empty if the gate could not run.
    value: ${{ steps.gate.outputs.verdict }}
  reports:
    description: The folder that holds gate.sarif, gate.xml (JUnit), gate.json and gate.md.
    value: ${{ steps.gate.outputs.reports }}
runs:
  using: composite
  steps:
    - id: source
      if: inputs.binary == '' && inputs.wheel == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/ci/github/binary.sh" key'
    - if: steps.source.outcome == 'success'
      uses: actions/cache/restore@v5
      id: cached
      with:
        path: ${{ runner.temp }}/gpucompat-bin
        key: gpucompat-${{ runner.arch }}-${{ steps.source.outputs.key }}
    - if: steps.source.outcome == 'success' && steps.cached.outputs.cache-hit != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/ci/github/binary.sh" build'
    # Saved before the gate runs, since a failed job saves nothing at its end.
    - if: steps.source.outcome == 'success' && steps.cached.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/gpucompat-bin
        key: gpucompat-${{ runner.arch }}-${{ steps.source.outputs.key }}
    - id: gate
      shell: bash
      env:
        GATE_BINARY: ${{ inputs.binary }}
        GATE_WHEEL: ${{ inputs.wheel }}
        GATE_BASE: ${{ inputs.base }}
        GATE_PULL_BASE: ${{ github.event.pull_request.base.sha }}
        GATE_PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        GATE_PATHS: ${{ inputs.paths }}
        GATE_TERMS: ${{ inputs.terms }}
        GATE_FLEET: ${{ inputs.fleet }}
        GATE_POOLS: ${{ inputs.pools }}
        GATE_SERVER: ${{ inputs.server }}
        GATE_CREDENTIAL: ${{ inputs.credential }}
        GATE_ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/ci/github/gate.sh"'
