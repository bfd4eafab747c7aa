package control

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/reach"
)

// A socketKind is one of a rank's two abstract Unix sockets.
type socketKind string

const (
	listenerSocket socketKind = "listener"

	// Connecting to a datagram socket shows that it exists, and costs its owner nothing.
	markerSocket socketKind = "marker"
)

// backlogPause is the wait before dialling again a listener whose queue is full.
const backlogPause = 10 * time.Millisecond

// socketName cannot be guessed without the secret, even from other ranks'
// names, so nobody can take it first.
func (n *Network) socketName(kind socketKind, rank int) string {
	mac := hmac.New(sha256.New, n.secret[:])
	fmt.Fprint(mac, kind, rank)
	return fmt.Sprintf("@gobtl-%x", mac.Sum(nil)[:16])
}

// findNeighbours returns the ranks whose markers are in this network namespace.
func (n *Network) findNeighbours(ctx context.Context) ([]int, error) {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(probe)

	var neighbours []int
	for rank := range n.size {
		switch err := unix.Connect(probe, &unix.SockaddrUnix{Name: n.socketName(markerSocket, rank)}); {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err == nil:
			neighbours = append(neighbours, rank)
		case !errors.Is(err, unix.ECONNREFUSED):
			return nil, err
		}
	}
	return neighbours, nil
}

func localRoute(name string) reach.Route {
	return reach.Route{Name: "its Unix socket", Open: func(ctx context.Context) (net.Conn, error) {
		var dialer net.Dialer
		socket, err := dialer.DialContext(ctx, "unix", name)
		for errors.Is(err, unix.EAGAIN) {
			if err = reach.Pause(ctx, backlogPause); err == nil {
				socket, err = dialer.DialContext(ctx, "unix", name)
			}
		}
		if err != nil {
			return nil, err
		}
		if err := sameUser(socket); err != nil {
			socket.Close()
			return nil, err
		}
		return socket, nil
	}}
}

func sameUser(socket net.Conn) error {
	peer, err := credentials(socket)
	if err == nil && int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("the other end belongs to user %d and this one to user %d", peer.Uid, os.Geteuid())
	}
	return err
}

func credentials(socket net.Conn) (peer *unix.Ucred, err error) {
	err = reach.WithDescriptor(socket, func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	return peer, err
}
