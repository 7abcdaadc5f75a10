# The body of a worker's batch script. The levada_* variables are set above it.

levada_log=$levada_logs/slurm-$SLURM_JOB_ID.log
levada_own_log= levada_folder=
if ! true >>"$levada_log"; then
    levada_own_log=$(mktemp || mktemp -p /tmp) || levada_own_log=
    levada_log=${levada_own_log:-/dev/null}
fi
exec >>"$levada_log" 2>&1

levada_leave() {
    local status=$? words
    set +e
    trap '' TERM
    # Without a shared file system, the job's comment is the only way to say what went wrong.
    if ((status)) && [ -s "$levada_own_log" ]; then
        words=$(tail -c 600 "$levada_own_log" | tr '\n' '\t')
        scontrol update "JobId=$SLURM_JOB_ID" "Comment=$levada_tag $words"
    fi
    rm -rf -- "$levada_folder" "$levada_own_log"
    exit "$status"
}
trap levada_leave EXIT

set -e
cd ~ 2>/dev/null || true
eval "$levada_setup"
{ set +xv; } 2>/dev/null

levada_scratch=${levada_scratch:-${TMPDIR:-/tmp}}
mkdir -p -- "$levada_scratch"
levada_folder=$(mktemp -d -p "$levada_scratch" "levada-$SLURM_JOB_ID-XXXXXX")
(umask 077 && printf %s JOIN_TEXT >"$levada_folder/join")
((levada_gpus)) || export CUDA_VISIBLE_DEVICES=

# Without job control, the worker and all its steps would ignore SIGINT.
set -m
"$levada_program" worker "${levada_options[@]}" \
    --join="$levada_folder/join" --home="$levada_folder/home" --job="$SLURM_JOB_ID" \
    --time-limit="$((levada_seconds > SECONDS ? levada_seconds - SECONDS : 1))s" \
    --limits="Slurm job $SLURM_JOB_ID$levada_limits" &
set +m
# Slurm warns only this script that the job is ending.
trap 'kill $! && wait $!; exit 143' TERM
wait $!
