#!/bin/sh
# Every script must address the sailor properly.
for script in greeting.sh farewell.sh; do
    [ -f $script ] || continue
    said=$(/bin/sh $script sailor)
    case $said in
    *", sailor!") echo "ok: $script" ;;
    *) echo "FAILED: $script printed \"$said\", with no comma before the name" && exit 1 ;;
    esac
done
