package reach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

const (
	silenceLimit = 10 * time.Second
	acceptPause  = 100 * time.Millisecond // after accepting has failed
	idlePause    = 20 * time.Millisecond  // likewise, while nobody waits
	maxFailures  = 10                     // in a row, while a dialler waits that cannot even be turned away
)

// A Policy says whom a Gate lets in. Its functions are called from many
// goroutines, and must return once the context that they are given ends.
type Policy struct {
	Version uint32
	Log     zerolog.Logger

	// Screen, if set, may refuse a connection before anything is read from it.
	Screen func(net.Conn) error

	// Secret returns what a dialler with this claim has to know.
	Secret func(Claim) (Secret, bool)

	// Admit takes over a proven connection.
	Admit func(context.Context, net.Conn, Claim)

	// Report hears of a dialler that was turned away for a reason that the user
	// must put right: a *VersionError, or a lack of descriptors.
	Report func(error)
}

// A Gate accepts connections and lets in those that prove themselves.
type Gate struct {
	policy   Policy
	listener net.Listener
	lobby    *lobby
	spare    *os.File // given up to tell a dialler that descriptors have run out
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

// NewGate takes over listener, and closes it even on failure.
func NewGate(listener net.Listener, policy Policy) (*Gate, error) {
	g := &Gate{policy: policy, listener: listener, lobby: newLobby()}
	if err := g.reserve(); err != nil {
		listener.Close()
		return nil, NameLimit(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	g.workers.Go(func() { g.serve(ctx) })
	return g, nil
}

// Close closes the listener and the connections that have not been admitted.
func (g *Gate) Close() error {
	g.stop()
	err := g.listener.Close()
	g.workers.Wait()
	if errors.Is(err, net.ErrClosed) { // serve has given up
		return nil
	}
	return err
}

func (g *Gate) reserve() error {
	if g.spare != nil {
		return nil
	}
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		g.spare = os.NewFile(uintptr(fd), "spare")
	}
	return err
}

func (g *Gate) release() {
	if g.spare != nil {
		g.spare.Close()
		g.spare = nil
	}
}

func (g *Gate) serve(ctx context.Context) {
	defer g.release()
	for failures := 0; ctx.Err() == nil; {
		g.lobby.shrink(ctx, lobbySize-1)
		conn, err := g.listener.Accept()
		switch {
		case err == nil:
			failures = 0
			g.receive(ctx, conn)
		case OutOfDescriptors(err) && !g.hasCaller():
			failures = 0
			_ = Pause(ctx, idlePause) // a spare given up now would go to some other use
		case OutOfDescriptors(err) && g.spare != nil:
			g.release()
		case OutOfDescriptors(err) && g.lobby.size() > 0:
			g.lobby.shrink(ctx, g.lobby.size()-1)
		default:
			if OutOfDescriptors(err) {
				if failures++; failures == 1 {
					g.policy.Report(NameLimit(err))
				} else if failures > maxFailures {
					// Diallers take silence for a stopped process, and would wait for ever.
					g.listener.Close()
					return
				}
			}
			_ = Pause(ctx, acceptPause) // the loop sees the end of ctx
		}
	}
}

// hasCaller reports whether a connection waits. With no descriptor left, accepting fails either way.
func (g *Gate) hasCaller() bool {
	waiting := 1
	if raw, err := g.listener.(syscall.Conn).SyscallConn(); err == nil {
		_ = control(raw, func(fd int) (err error) {
			waiting, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return err
		})
	}
	return waiting > 0
}

// receive starts a handshake, unless conn has taken the last descriptor.
func (g *Gate) receive(ctx context.Context, conn net.Conn) {
	err := g.reserve()
	for err != nil && g.lobby.size() > 0 && ctx.Err() == nil {
		g.lobby.shrink(ctx, g.lobby.size()-1)
		err = g.reserve()
	}
	if err != nil {
		_ = card{Step: full, Limit: descriptorLimit()}.write(conn) // the dialler may have left
		conn.Close()
		_ = g.reserve() // before some other use takes it
		g.policy.Report(fmt.Errorf("accept a connection: %w", NameLimit(err)))
		return
	}
	g.lobby.enter(conn)
	g.workers.Go(func() {
		h := handshake{version: g.policy.Version}
		err := Converse(ctx, conn, func(io.ReadWriter) error { return g.examine(conn, &h) })
		if err == nil {
			g.policy.Admit(ctx, conn, h.Claim)
			return
		}
		g.lobby.leave(conn)
		if _, mismatch := errors.AsType[*VersionError](err); mismatch {
			g.policy.Report(err)
		}
		g.policy.Log.Debug().Err(err).Stringer("from", conn.RemoteAddr()).Msg("dropped an unproven connection")
	})
}

// examine is the listener's side of the handshake. A dialler that it drops for
// silence, its own or this process's, dials again.
func (g *Gate) examine(conn net.Conn, h *handshake) error {
	if g.policy.Screen != nil {
		if err := g.policy.Screen(conn); err != nil {
			return err
		}
	}
	if err := conn.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return err
	}
	if err := h.answer(conn, g.policy.Secret); err != nil {
		return err
	}
	g.lobby.vouch(conn)
	if err := h.expect(conn, commit); err != nil {
		return err
	}
	if !g.lobby.leave(conn) {
		return net.ErrClosed
	}
	return errors.Join(conn.SetReadDeadline(time.Time{}), h.send(conn, welcome))
}
