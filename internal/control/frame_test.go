package control

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTruncatedFrames(t *testing.T) {
	frame, err := encodeFrame([]byte(`"goodbye"`))
	require.NoError(t, err)
	for cut := 1; cut < len(frame); cut++ {
		_, err := readFrame(bytes.NewReader(frame[:cut]))
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}

func FuzzFrame(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02{}\x00\x00\x00\x00"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		r := bytes.NewReader(stream)
		for {
			rest := stream[len(stream)-r.Len():]
			body, err := readFrame(r)
			require.LessOrEqual(t, len(body), maxBody)
			if err != nil {
				return
			}
			frame, err := encodeFrame(body)
			require.NoError(t, err)
			require.Equal(t, rest[:len(rest)-r.Len()], frame)
		}
	})
}
