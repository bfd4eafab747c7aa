package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/reach"
)

// maxFiles bounds the descriptors in one frame.
const maxFiles = 16

// A Conn is a proven connection to another rank. Its fields describe that rank.
type Conn struct {
	Rank  int
	Host  string
	Local bool // on this host
	PID   int  // as this process sees it; 0 if unknown

	socket  net.Conn
	sending sync.Mutex
	closed  atomic.Bool
}

func newConn(socket net.Conn, rank int, host string) *Conn {
	c := &Conn{Rank: rank, Host: host, socket: socket}
	if _, c.Local = socket.(*net.UnixConn); c.Local {
		if peer, err := credentials(socket); err == nil {
			c.PID = int(peer.Pid)
		}
	}
	return c
}

// Send sends v as JSON, with copies of files if the peer is Local. It is safe
// for concurrent use, and blocks only while the kernel's buffers are full.
func (c *Conn) Send[T any](v T, files ...*os.File) error {
	body, err := json.Marshal(v)
	if err == nil {
		err = c.send(body, files)
	}
	if err != nil {
		return c.failure("send to", err)
	}
	return nil
}

func (c *Conn) send(body []byte, files []*os.File) error {
	frame, err := encodeFrame(body)
	if err != nil {
		return err
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if len(files) > 0 {
		n, err := c.sendFiles(frame, files)
		if err != nil || n == len(frame) {
			return err
		}
		frame = frame[n:]
	}
	_, err = c.socket.Write(frame)
	return err
}

// sendFiles sends files with the first n bytes of frame.
func (c *Conn) sendFiles(frame []byte, files []*os.File) (n int, err error) {
	if !c.Local {
		return 0, errors.New("descriptors cannot cross to another host")
	}
	if len(files) > maxFiles {
		return 0, fmt.Errorf("%d descriptors are more than the %d that fit in a frame", len(files), maxFiles)
	}
	fds := make([]int, len(files))
	for i, file := range files {
		// Fd could make the file blocking, for its other users too.
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds[i] = int(fd) })
		}
		if err != nil {
			return 0, err
		}
	}
	n, _, err = c.socket.(*net.UnixConn).WriteMsgUnix(frame, unix.UnixRights(fds...), nil)
	runtime.KeepAlive(files)
	if errors.Is(err, unix.ETOOMANYREFS) { // descriptors in flight count against the same limit
		err = fmt.Errorf("%w: %w", err, unix.EMFILE)
	}
	return n, err
}

// Receive returns the next value and its files, which the caller closes. One
// goroutine calls it at a time. The error matches io.EOF once the peer has closed
// and all that it sent has been returned, and net.ErrClosed after Close.
func (c *Conn) Receive[T any]() (T, []*os.File, error) {
	var v T
	in := fileReader{socket: c.socket}
	body, err := readFrame(&in)
	if err == nil {
		err = in.lost
	}
	if err == nil {
		err = json.Unmarshal(body, &v)
	}
	if err != nil {
		for _, file := range in.files {
			file.Close()
		}
		if errors.Is(err, unix.ECONNRESET) { // the peer closed with input unread
			err = io.EOF
		}
		return *new(T), nil, c.failure("receive from", err)
	}
	return v, in.files, nil
}

// Close ends the connection and interrupts Send and Receive. Between hosts it
// waits, for two seconds at most, until what was sent has arrived.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	var err error
	if !c.Local {
		err = errors.Join(c.socket.SetDeadline(time.Unix(1, 0)), reach.WithDescriptor(c.socket, reach.Linger))
	}
	return errors.Join(err, c.socket.Close())
}

func (c *Conn) failure(action string, err error) error {
	if c.closed.Load() {
		err = net.ErrClosed
	}
	return fmt.Errorf("%s rank %d on %s: %w", action, c.Rank, c.Host, reach.NameLimit(err))
}

// A fileReader reads a socket and gathers the descriptors that come with the bytes.
type fileReader struct {
	socket net.Conn
	files  []*os.File
	lost   error // why some descriptors did not arrive
}

func (r *fileReader) Read(p []byte) (int, error) {
	local, ok := r.socket.(*net.UnixConn)
	if !ok || len(r.files) > 0 { // a frame has one batch of descriptors; the kernel closes any more
		return r.socket.Read(p)
	}
	ancillary := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, used, flags, _, err := local.ReadMsgUnix(p, ancillary)
	if errors.Is(err, io.EOF) {
		return 0, io.EOF // unwrapped, as io.ReadFull needs it
	}
	if err != nil {
		return 0, err
	}
	if flags&unix.MSG_CTRUNC != 0 {
		r.lost = fmt.Errorf("take its descriptors: %w", unix.EMFILE)
	}
	messages, err := unix.ParseSocketControlMessage(ancillary[:used])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message) // none in a message of another kind
		for _, fd := range fds {
			r.files = append(r.files, os.NewFile(uintptr(fd), "peer's descriptor"))
		}
	}
	return n, err
}
