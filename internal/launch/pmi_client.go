package launch

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/gobtl/gobtl/internal/launch/pmi"
)

const (
	// Slurm takes one read of 1024 bytes for a whole request, so a value travels
	// in pieces that leave room for the longest store name and key.
	pieceLength = 640

	// Each piece starts with one of these marks.
	morePieces, lastPiece = "+", "."

	barrierReply = "barrier_out"
)

// A pmiClient is an Exchange over PMI-1.
type pmiClient struct {
	identity
	lifetime
	store string // the launcher's name for the job's values

	mu     sync.Mutex // held from a request to its reply
	conn   net.Conn
	reader *bufio.Reader
	owed   string // the reply to an abandoned request, which is still to come
}

func newPMIClient(conn net.Conn) *pmiClient {
	return &pmiClient{lifetime: newLifetime(), conn: conn, reader: bufio.NewReaderSize(conn, pmi.MaxLine)}
}

func (c *pmiClient) address(rank int, key string, piece int) string {
	return fmt.Sprintf("kvsname=%s key=%s-%d", c.store, jobKey(rank, key), piece)
}

func (c *pmiClient) Publish(ctx context.Context, key string, value []byte) error {
	text := base64.RawURLEncoding.EncodeToString(value)
	for piece, mark := 0, morePieces; mark == morePieces; piece++ {
		n := min(len(text), pieceLength)
		if n == len(text) {
			mark = lastPiece
		}
		if _, err := c.call(ctx, "cmd=put "+c.address(c.rank, key, piece)+" value="+mark+text[:n], "put_result"); err != nil {
			return publishError(key, err)
		}
		text = text[n:]
	}
	return nil
}

func (c *pmiClient) Barrier(ctx context.Context) error {
	_, err := c.call(ctx, "cmd=barrier_in", barrierReply)
	return barrierError(c.size, err)
}

func (c *pmiClient) Lookup(ctx context.Context, rank int, key string) ([]byte, error) {
	var text strings.Builder
	for piece := 0; ; piece++ {
		reply, err := c.call(ctx, "cmd=get "+c.address(rank, key, piece), "get_result")
		if err != nil {
			return nil, lookupError(rank, key, err)
		}
		rest, more := strings.CutPrefix(reply["value"], morePieces)
		text.WriteString(strings.TrimPrefix(rest, lastPiece))
		if !more {
			value, err := base64.RawURLEncoding.DecodeString(text.String())
			return value, lookupError(rank, key, err)
		}
	}
}

func (c *pmiClient) Close() error {
	return c.end(func(ctx context.Context) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		defer c.conn.Close()
		if c.owed == barrierReply {
			return nil // the launcher hears nothing more until the other ranks arrive
		}
		_, err := c.roundTrip(ctx, "cmd=finalize", "finalize_ack")
		return err
	})
}

// call sends a request and returns its reply, unless ctx or Close comes first.
func (c *pmiClient) call(ctx context.Context, request, want string) (pmi.Message, error) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended() {
		return nil, errClosed
	}
	return c.roundTrip(ctx, request, want)
}

func (c *pmiClient) roundTrip(ctx context.Context, request, want string) (pmi.Message, error) {
	if c.owed != "" {
		if _, err := c.receive(ctx); err != nil {
			return nil, err
		}
	}
	// One short line at a time always fits the socket's buffer, so this never blocks.
	if _, err := c.conn.Write([]byte(request + "\n")); err != nil {
		return nil, hungUp(err)
	}
	c.owed = want
	reply, err := c.receive(ctx)
	if err != nil {
		return nil, err
	}
	if reason, refused := reply.Refused(); refused {
		return nil, errors.New(reason)
	}
	if reply["cmd"] != want {
		return nil, fmt.Errorf("the launcher answered %q, not %q", reply["cmd"], want)
	}
	return reply, nil
}

// receive reads one line. If ctx ends first, it consumes nothing.
func (c *pmiClient) receive(ctx context.Context) (pmi.Message, error) {
	defer interruptReads(ctx, c.conn)()
	for n := 1; ; n++ {
		line, err := c.reader.Peek(n)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, context.Cause(ctx)
		case errors.Is(err, bufio.ErrBufferFull):
			return nil, fmt.Errorf("the launcher sent a line of over %d bytes", pmi.MaxLine)
		case err != nil:
			return nil, hungUp(err)
		case line[n-1] == '\n':
			reply := pmi.Parse(string(line))
			c.owed = ""
			_, err := c.reader.Discard(n)
			return reply, err
		}
	}
}

// interruptReads makes reads of conn fail once ctx ends, until stop is called.
func interruptReads(ctx context.Context, conn net.Conn) (stop func()) {
	interrupted := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		_ = conn.SetReadDeadline(time.Now()) // fails only once closed, which ends reads too
		close(interrupted)
	})
	return func() {
		if !disarm() {
			<-interrupted
			_ = conn.SetReadDeadline(time.Time{})
		}
	}
}

func hungUp(err error) error {
	return fmt.Errorf("the launcher hung up (it has ended, or another process has been this rank already): %w", err)
}
