package reach

import (
	"context"
	"net"
	"sync"
	"time"
)

const (
	lobbySize = 64

	// How long a connection is safe from being dropped to make room: briefly
	// at first, and longer once its hello shows that it is no stray.
	strangerGrace = 20 * time.Millisecond
	guestGrace    = 2 * time.Second
)

// A lobby holds the connections that are not proven yet.
type lobby struct {
	mu        sync.Mutex
	safeUntil map[net.Conn]time.Time
	left      chan struct{} // signalled when one leaves
}

func newLobby() *lobby {
	return &lobby{safeUntil: map[net.Conn]time.Time{}, left: make(chan struct{}, 1)}
}

func (l *lobby) enter(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.safeUntil[conn] = time.Now().Add(strangerGrace)
}

// vouch extends the grace of a connection that has not been dropped.
func (l *lobby) vouch(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, present := l.safeUntil[conn]; present {
		l.safeUntil[conn] = time.Now().Add(guestGrace)
	}
}

// leave reports whether conn was still there, and so is still open.
func (l *lobby) leave(conn net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, present := l.safeUntil[conn]
	delete(l.safeUntil, conn)
	select {
	case l.left <- struct{}{}:
	default:
	}
	return present
}

func (l *lobby) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.safeUntil)
}

// shrink waits until at most n connections are left, dropping those whose grace runs out.
func (l *lobby) shrink(ctx context.Context, n int) {
	for l.size() > n && ctx.Err() == nil {
		conn, safeUntil := l.weakest()
		if wait := time.Until(safeUntil); wait > 0 {
			select {
			case <-time.After(wait):
			case <-l.left:
			case <-ctx.Done():
			}
		} else if l.leave(conn) {
			conn.Close()
		}
	}
}

// weakest returns the connection whose grace ends first.
func (l *lobby) weakest() (weakest net.Conn, safeUntil time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn, t := range l.safeUntil {
		if weakest == nil || t.Before(safeUntil) {
			weakest, safeUntil = conn, t
		}
	}
	return weakest, safeUntil
}
