package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/launch/pmi"
)

// joinByDescriptor joins over a socket inherited from the launcher.
func joinByDescriptor(ctx context.Context, descriptor string) (Exchange, error) {
	id, err := parseIdentity(os.Getenv("PMI_RANK"), os.Getenv("PMI_SIZE"))
	if err != nil {
		return nil, fmt.Errorf("PMI_FD is set, but PMI_RANK and PMI_SIZE are wrong: %w", err)
	}
	conn, err := inheritedSocket(descriptor)
	if err != nil {
		return nil, fmt.Errorf("PMI_FD=%s is not the launcher's socket: %w (a wrapper must leave it open; outside a job, unset PMI_FD)", descriptor, err)
	}
	c := newPMIClient(conn)
	c.identity = id
	if err := c.initialize(ctx); err != nil {
		conn.Close()
		return nil, fmt.Errorf("join the job through PMI_FD=%s: %w", descriptor, err)
	}
	return c, nil
}

// inheritedSocket takes over a descriptor. It leaves alone one that this
// process opened itself, which a stale PMI_FD may name: those are close-on-exec.
func inheritedSocket(descriptor string) (net.Conn, error) {
	fd, err := strconv.Atoi(descriptor)
	if err != nil {
		return nil, err
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil {
		return nil, err
	}
	if flags&unix.FD_CLOEXEC != 0 {
		return nil, errors.New("it was not inherited")
	}
	if _, err := unix.Getpeername(fd); err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "launcher")
	defer file.Close()
	return net.FileConn(file)
}

// joinByPort joins by calling the launcher, as under mpiexec -pmi-port.
func joinByPort(ctx context.Context, address string) (Exchange, error) {
	id := os.Getenv("PMI_ID")
	if _, err := strconv.Atoi(id); err != nil {
		return nil, fmt.Errorf("PMI_PORT is set, but PMI_ID=%q is not a number (outside a job, unset PMI_PORT)", id)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("call the launcher at PMI_PORT=%s: %w", address, err)
	}
	c := newPMIClient(conn)
	if err = c.askIdentity(ctx, id); err == nil {
		err = c.initialize(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("join the job through PMI_PORT=%s: %w", address, err)
	}
	return c, nil
}

func (c *pmiClient) askIdentity(ctx context.Context, id string) error {
	if _, err := c.call(ctx, "cmd=initack pmiid="+id, "initack"); err != nil {
		return err
	}
	var settings [3]pmi.Message // size, rank, debug
	var err error
	for i := range settings {
		if settings[i], err = c.receive(ctx); err != nil {
			return err
		}
	}
	c.identity, err = parseIdentity(settings[1]["rank"], settings[0]["size"])
	return err
}

func (c *pmiClient) initialize(ctx context.Context) error {
	// Slurm looks for exactly this text.
	if _, err := c.call(ctx, "cmd=init pmi_version=1 pmi_subversion=1", "response_to_init"); err != nil {
		return err
	}
	reply, err := c.call(ctx, "cmd=get_my_kvsname", "my_kvsname")
	c.store = reply["kvsname"]
	return err
}
