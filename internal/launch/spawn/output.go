package spawn

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// longestLine is the most that is held back while waiting for a newline.
const longestLine = 1 << 20

// launcherItself stands in for a rank as the author of Run's own messages.
const launcherItself = -1

// A stream merges what the ranks write to one destination.
type stream struct {
	mu      *sync.Mutex // shared by a job's two streams, which may be one writer
	to      io.Writer
	midLine bool // the last write did not end its line
	author  int  // of the last write
}

func newStreams(stdout, stderr io.Writer) (out, err *stream) {
	mu := new(sync.Mutex)
	return &stream{mu: mu, to: stdout}, &stream{mu: mu, to: stderr}
}

// write passes text on, starting a new line if another rank left one unfinished.
func (s *stream) write(rank int, text []byte) error {
	if s.to == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.midLine && s.author != rank {
		text = append([]byte{'\n'}, text...)
	}
	s.midLine, s.author = text[len(text)-1] != '\n', rank
	_, err := s.to.Write(text)
	return err
}

// endLine finishes an unfinished last line, so that what follows starts its own.
func (s *stream) endLine() error {
	if !s.midLine {
		return nil
	}
	return s.write(s.author, []byte{'\n'})
}

// relay passes on whole lines from a rank's pipe until it ends. Once the
// pipe's deadline has passed, it ends with what the pipe holds then.
func (s *stream) relay(rank int, pipe *os.File) error {
	lines := bufio.NewScanner(&drainingReader{pipe: pipe})
	lines.Buffer(nil, longestLine)
	lines.Split(wholeLines)
	for lines.Scan() {
		if err := s.write(rank, lines.Bytes()); err != nil {
			return err
		}
	}
	return lines.Err()
}

func wholeLines(data []byte, atEOF bool) (advance int, token []byte, err error) {
	n := bytes.LastIndexByte(data, '\n') + 1
	if n == 0 && (atEOF || len(data) >= longestLine) {
		n = len(data)
	}
	if n == 0 {
		return 0, nil, nil
	}
	return n, data[:n], nil
}

// A drainingReader turns a pipe's deadline into an end of file that loses
// nothing written before it, however slowly the output is being consumed.
type drainingReader struct {
	pipe *os.File
	rest io.Reader // set at the deadline
}

func (d *drainingReader) Read(p []byte) (int, error) {
	if d.rest != nil {
		return d.rest.Read(p)
	}
	n, err := d.pipe.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	held, err := unix.IoctlGetInt(int(d.pipe.Fd()), unix.TIOCINQ)
	if err != nil {
		return 0, err
	}
	d.rest = io.LimitReader(d.pipe, int64(held))
	return 0, d.pipe.SetReadDeadline(time.Time{})
}
