package control

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A frame is the length of its body in four big-endian bytes, then the body.
const (
	lengthSize = 4
	maxBody    = 1 << 20
)

func checkLength(n int) error {
	if n > maxBody {
		return fmt.Errorf("a control message of %d bytes is over the limit of %d", n, maxBody)
	}
	return nil
}

func encodeFrame(body []byte) ([]byte, error) {
	if err := checkLength(len(body)); err != nil {
		return nil, err
	}
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, lengthSize+len(body)), uint32(len(body)))
	return append(frame, body...), nil
}

// readFrame reads no further than the frame's end, so that descriptors stay with their frame.
func readFrame(r io.Reader) ([]byte, error) {
	var length [lengthSize]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	n := int(binary.BigEndian.Uint32(length[:]))
	if err := checkLength(n); err != nil {
		return nil, err
	}
	body := make([]byte, n)
	_, err := io.ReadFull(r, body)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return body, err
}
