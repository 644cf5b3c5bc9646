# A job to include in .gitlab-ci.yml; docs/ci.md lists its variables. The script is POSIX sh, since
# a project may give the job an image of its own.
gpucompat-gate:
  stage: test
  image: buildpack-deps:bookworm-scm
  needs: []
  variables:
    GPUCOMPAT_PATH: .
  script:
    - |
      if ! command -v gpucompat >/dev/null; then
        folder=$(mktemp -d)
        curl --fail --silent --show-error --location --output "$folder/gpucompat" "${GPUCOMPAT_URL:?}"
        echo "${GPUCOMPAT_SHA256:?}  $folder/gpucompat" | sha256sum --check --quiet
        if [ "$(head -c 2 "$folder/gpucompat")" = PK ]; then # A wheel.
          python3 -m zipfile --extract "$folder/gpucompat" "$folder/wheel"
          mv "$folder"/wheel/*.data/scripts/gpucompat "$folder/gpucompat"
        fi
        chmod +x "$folder/gpucompat"
        PATH=$folder:$PATH
      fi
    - |
      # Only a pipeline for merged results names the target's commit, and that is then the base.
      base=${GPUCOMPAT_BASE:-${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-${CI_MERGE_REQUEST_DIFF_BASE_SHA:-off}}}
      since=
      if [ "$base" = off ]; then
        :
      elif ! gpucompat gate --help | grep -e --since >/dev/null; then
        echo "Not comparing with the base: this gpucompat is too old for --since."
      elif ! git ls-files --error-unmatch -- "$GPUCOMPAT_PATH" >/dev/null; then # Such as a built image.
        echo "Not comparing with the base: git is missing, or does not track $GPUCOMPAT_PATH."
      elif ! since=$(git rev-parse --quiet --verify --end-of-options "$base^{commit}"); then
        depth=$(git rev-parse --is-shallow-repository | sed -n 's/true/--depth=1/p')
        if ! git fetch --quiet --no-tags $depth -- origin "$base"; then
          echo "gpucompat cannot fetch $base to compare with. Set GIT_DEPTH to 0, or GPUCOMPAT_BASE to off."
          exit 4
        fi
        since=$(git rev-parse --verify 'FETCH_HEAD^{commit}')
      fi
      [ -z "$since" ] || echo "Comparing with $since"
    - gpucompat gate ${since:+"--since=$since"} --report junit=gpucompat.xml --report markdown=gpucompat.md "$GPUCOMPAT_PATH"
  artifacts:
    when: always
    paths: [gpucompat.md]
    reports:
      junit: gpucompat.xml
