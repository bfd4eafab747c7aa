#!/bin/sh
# Prints zlayouts.go from the installed headers (Debian: gcc libibverbs-dev librdmacm-dev).
set -eu
objects=$(mktemp -d)
trap 'rm -rf "$objects"' EXIT
go tool cgo -godefs -objdir "$objects" -- -fsigned-char layouts.go >"$objects/out"
sed -E -e '/^\/\/ (cgo|\+godefs)/d' \
  -e 's/_Ctype_struct___[0-9]+/[sizeWRLastUnion]byte/' \
  -e 's/([a-z0-9])_([a-z0-9])/\1\u\2/g' "$objects/out" | gofmt
