package model

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

// An alarm is a descriptor that turns readable when the wire's does, and when
// the model has news of its own.
type alarm struct {
	epoll, event int
	armed, rung  bool
}

func newAlarm(wire int) (*alarm, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	event, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(err, unix.Close(epoll))
	}
	a := &alarm{epoll: epoll, event: event}
	for _, fd := range []int{wire, event} {
		if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
			return nil, errors.Join(err, a.close())
		}
	}
	return a, nil
}

func (a *alarm) arm() (err error) {
	if a.rung {
		_, err = unix.Read(a.event, make([]byte, 8))
	}
	a.armed, a.rung = true, false
	return err
}

func (a *alarm) ring() {
	if a.armed && !a.rung {
		a.rung = true
		_, _ = unix.Write(a.event, binary.NativeEndian.AppendUint64(nil, 1)) // fails only on overflow
	}
}

func (a *alarm) close() error { return errors.Join(unix.Close(a.epoll), unix.Close(a.event)) }

func (d *device) Descriptor() int { return d.alarm.epoll }

func (d *device) Arm() error {
	d.enter()
	defer d.leave()
	return errors.Join(d.alarm.arm(), d.wire.Arm())
}

func (d *device) Disarm() {
	d.enter()
	defer d.leave()
	d.alarm.armed = false
	d.wire.Disarm()
}
