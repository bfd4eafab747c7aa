package reach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	stagger = 50 * time.Millisecond // each route's head start on the next

	// A listener drops a dialler that was stopped or crowded out, so that is
	// tried again. One that always hangs up is some other program.
	maxRedials  = 16
	redialPause = 10 * time.Millisecond
)

// ErrUnreachable says that no route led to the listener.
var ErrUnreachable = errors.New("no address answers")

// ErrPeerFull says that the listener runs, but can take no connection.
var ErrPeerFull = errors.New("the peer has run out of descriptors")

// A Route is one way that may lead to a listener.
type Route struct {
	Name string
	Open func(context.Context) (net.Conn, error)
}

// A Pass is what a dialler shows to a listener.
type Pass struct {
	Claim
	Secret  Secret
	Version uint32
}

// An attempt is how far one route got: to a proven listener, or to an error.
type attempt struct {
	handshake
	route string
	conn  net.Conn
	err   error
}

// Dial tries the routes side by side, earlier ones first, and returns the first
// connection to a proven listener. Once a kernel has accepted a connection only
// ctx limits the wait, since the listener's process may be stopped.
func Dial(ctx context.Context, routes []Route, pass Pass) (net.Conn, error) {
	for redials := 0; ; redials++ {
		won, err := race(ctx, routes, pass)
		if err != nil {
			return nil, err
		}
		if err = Converse(ctx, won.conn, won.commit); err == nil {
			return won.conn, nil
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if redials == maxRedials {
			return nil, fmt.Errorf("%w: %s: %w", ErrUnreachable, won.route, err)
		}
	}
}

func race(ctx context.Context, routes []Route, pass Pass) (attempt, error) {
	racing, stop := context.WithCancel(ctx)
	results := make(chan attempt, len(routes))
	var runners sync.WaitGroup
	defer func() {
		stop()
		runners.Wait()
		close(results)
		for late := range results {
			if late.err == nil {
				late.conn.Close()
			}
		}
	}()

	var failed []attempt
	for started := 0; len(failed) < len(routes); {
		var headStart <-chan time.Time
		if started < len(routes) {
			route := routes[started]
			runners.Go(func() { results <- try(racing, route, pass) })
			started++
			headStart = time.After(stagger)
		}
		select {
		case <-headStart:
		case a := <-results:
			if _, mismatch := errors.AsType[*VersionError](a.err); mismatch || a.err == nil {
				return a, a.err
			}
			failed = append(failed, a)
		}
	}
	if ctx.Err() != nil {
		return attempt{}, context.Cause(ctx)
	}
	return attempt{}, explain(failed)
}

// explain blames a lack of descriptors if it can, since the peer may then be alive.
func explain(failed []attempt) error {
	var causes []string
	for _, a := range failed {
		if OutOfDescriptors(a.err) || errors.Is(a.err, ErrPeerFull) {
			return NameLimit(a.err)
		}
		cause := a.err
		if errno, ok := errors.AsType[unix.Errno](cause); ok {
			cause = errno
		}
		causes = append(causes, a.route+": "+cause.Error())
	}
	slices.Sort(causes)
	return fmt.Errorf("%w (%s)", ErrUnreachable, strings.Join(causes, "; "))
}

func try(ctx context.Context, route Route, pass Pass) attempt {
	for redials := 0; ; redials++ {
		a := attempt{route: route.Name, secret: pass.Secret, version: pass.Version, Claim: pass.Claim}
		if a.conn, a.err = route.Open(ctx); a.err == nil {
			a.err = Converse(ctx, a.conn, a.greet)
		}
		dropped := errors.Is(a.err, io.EOF) || errors.Is(a.err, unix.ECONNRESET) || errors.Is(a.err, unix.EPIPE)
		if !dropped || redials == maxRedials || Pause(ctx, time.Duration(redials)*redialPause) != nil {
			return a
		}
	}
}

// Converse runs talk until ctx ends, and closes conn if it fails.
func Converse(ctx context.Context, conn net.Conn, talk func(io.ReadWriter) error) error {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err := talk(conn)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		conn.Close()
	}
	return err
}

// Pause waits for d, or returns the cause of ctx's end.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
