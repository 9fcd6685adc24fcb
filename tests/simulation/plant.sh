#!/usr/bin/env bash
# Injects one fault at a time into a copy of the source, and fails unless the simulation detects each.
# With --dry-run, only verifies that every fault still applies to the source.
set -euo pipefail
cd "$(dirname "$0")/../.."
mode=${1:-}

if [[ $mode != --dry-run ]]; then
    copy_directory=$PWD/target/tmp/planted
    # In a shared target directory, cargo would take the faulty builds for those of the real source.
    export CARGO_TARGET_DIR=$copy_directory/target QD_SEEDS=3000
    mkdir -p "$copy_directory"
    # A file that has been moved since the last run would match a second time.
    rm -rf "$copy_directory/engine"
    git ls-files | tar -c -T - | tar -xm -C "$copy_directory"
    cd "$copy_directory"
fi

# Replaces `correct_text`, which must occur exactly once under `path`, with `faulty_text`, and runs the simulation.
inject_fault() {
    local description=$1 path=$2 correct_text=$3 faulty_text=$4
    local file source output
    file=$(grep -rHoF -- "$correct_text" "$path" | cut -d: -f1) || true
    if [[ ! -f $file ]]; then
        echo "expected one occurrence of \`$correct_text\` in $path, found: ${file:-none}" >&2
        exit 1
    fi
    if [[ $mode == --dry-run ]]; then
        echo "$description: $file"
        return
    fi
    source=$(<"$file")
    printf '%s\n' "${source/"$correct_text"/"$faulty_text"}" >"$file"
    output=$(cargo test --locked --test simulation simulator 2>&1) || true
    printf '%s\n' "$source" >"$file"
    if [[ $output != *QD_SEEDS=*" fails"* ]]; then
        printf 'Not detected: %s\n%s\n' "$description" "$output" >&2
        exit 1
    fi
    echo "$description: $(grep -m1 -A1 'panicked at' <<<"$output" | tail -1 | cut -c1-80)"
}

core=engine/core/src
inject_fault "A long task needs no approval" $core/machine \
    '(allows_auto_merge &&' 'task.last_run.0 > 20 || (allows_auto_merge &&'
inject_fault "A rebased commit is not checked again" $core/task \
    'Some(&passed_check.commit) == self.head() && ' ''
inject_fault "The mate may approve" $core/machine \
    'Request::Approve { .. } | Request::Revise { .. } => Permission::' \
    'Request::Approve { .. } => Permission::ControlTask, Request::Revise { .. } => Permission::'
inject_fault "A lost command runs again" $core/machine 'repeatable: false, ..' 'repeatable: true, ..'
inject_fault "A stopping run holds no resource" $core/scheduler.rs \
    'flat_map(|run| &run.resources)' 'flat_map(|run| &run.resources[..0])'
inject_fault "A restart loses the queues" engine/runtime/src/store \
    ' cache.scheduler.update(&task);' ''
