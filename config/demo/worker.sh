#!/bin/sh
# A fake coding agent. Like any worker, it reads its prompt and edits the current directory.
# The dollar signs in single quotes are for the script that this one writes.
# shellcheck disable=SC2016
set -eu

prompt=""
while IFS= read -r line; do prompt="$prompt $line"; done

case $prompt in
*"fails on your change"*)
    echo "The check wants a comma after Goodbye. Adding it."
    printf '%s\n' 'echo "Goodbye, $1!"' > farewell.sh
    qd report "done" "Add the missing comma"
    ;;
*farewell*)
    echo "Writing farewell.sh."
    printf '%s\n' 'echo "Goodbye $1!"' > farewell.sh
    qd report "done" "Add farewell.sh"
    ;;
*README*)
    echo "Describing the scripts."
    for script in greeting.sh farewell.sh; do
        echo "- \`sh $script sailor\` prints \"$(/bin/sh $script sailor)\"" >> README.md
    done
    qd report "done" "Describe both scripts"
    ;;
*)
    qd report needs-decision "I am only a script, and know just the demo's two tasks."
    ;;
esac
