package params

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 16 * mib

// plain undoes what editors, browsers and cat leave in a file unseen.
var plain = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\ufeff", "", "\u200b", "", "\x1a", "")

// ReadText reads up to 16 MiB of text as people save it: UTF-8, or UTF-16 with
// a byte-order mark, with any line ending. The result's lines end in "\n".
func ReadText(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileSize {
		return "", fmt.Errorf("larger than the limit of %d MiB", maxFileSize/mib)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return "", err
	}
	text := plain.Replace(string(data))
	if strings.ContainsRune(text, 0) {
		return "", errors.New("not text, or UTF-16 without a byte-order mark; save it as UTF-8")
	}
	return text, nil
}

// readFile returns a file's text. Its errors leave the path to the caller.
func readFile(path string) (text string, err error) {
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		text, err = ReadText(f)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return text, err
}
