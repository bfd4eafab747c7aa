package ibv

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

const (
	driverFault = "the adapter or its driver has failed; see dmesg"
	unreachable = "the peer has gone, its port cannot be reached, or the fabric drops packets; " +
		"check gid_index, pkey and mtu, or raise ib_timeout and ib_retry_count"
)

// statusCauses holds the likely cause of each failed completion.
var statusCauses = map[uint32]string{
	sys.StatusLocalLength:      "a message is larger than its receive buffer or than the port allows",
	sys.StatusLocalOperation:   "the adapter found the request malformed",
	sys.StatusLocalProtection:  "a local buffer lies outside the memory registered for its key",
	sys.StatusFlushed:          "the connection was closed or broken, at this end or the other",
	sys.StatusBadResponse:      "the peer's adapter answered out of turn",
	sys.StatusLocalAccess:      "the peer wrote outside the memory registered for it",
	sys.StatusRemoteInvalid:    "the peer's receive buffer is too small, or the ends disagree on the MTU or on reads in flight",
	sys.StatusRemoteAccess:     "the peer has not registered that memory for this key and use",
	sys.StatusRemoteOperation:  "the peer could not place the message in its receive buffer",
	sys.StatusRetryExceeded:    unreachable,
	sys.StatusRNRRetryExceeded: "the peer posted no receive in time; ib_rnr_retry = 7 waits without limit",
	sys.StatusRemoteAbort:      "the peer ended the connection",
	sys.StatusResponseTimeout:  unreachable,
}

// eventCauses holds the likely cause of each asynchronous event that is a failure.
var eventCauses = map[uint32]string{
	sys.EventCQError:     "a completion queue overran or was damaged",
	sys.EventQPFatal:     "the connection is broken; see dmesg",
	sys.EventQPRequest:   "the peer sent an invalid request: the ends may disagree on the MTU or on reads in flight",
	sys.EventQPAccess:    "the peer used memory that is not registered for it",
	sys.EventDeviceFatal: driverFault,
	sys.EventPortError:   "the port went down; check the cable, the interface and the switch",
	sys.EventSRQError:    "a shared receive queue has failed; see dmesg",
}

// explain returns the error for batch[0], a failed completion of q. All that
// follow the first failure are flushed, and get that failure's error. The caller holds mu.
func (q *qp) explain(batch []sys.WC) error {
	if q.failure != nil {
		return q.failure
	}
	// A flush can overtake its cause: a completion of the other queue, or an event.
	for i := range batch {
		if wc := &batch[i]; wc.QpNum == q.number && wc.Status != sys.StatusSuccess && wc.Status != sys.StatusFlushed {
			q.failure = q.statusError(wc)
			return q.failure
		}
	}
	if q.flushed == nil {
		q.flushed = q.statusError(&batch[0])
		q.dev.readEvents()
	}
	switch {
	case q.failure != nil:
		return q.failure
	case q.dev.failure != nil:
		return q.dev.failure
	}
	return q.flushed
}

func (q *qp) statusError(wc *sys.WC) error {
	cause, known := statusCauses[wc.Status]
	if !known {
		cause = driverFault
	}
	return fmt.Errorf("ibv: %s to %s: %s (status %d, vendor code %#x): %s",
		q.dev.attrs.Port, q.peer.Name, sys.StatusName(wc.Status), wc.Status, wc.VendorErr, cause)
}

// watchEvents reads asynchronous events as they come, so that Poll need not ask the kernel for them.
func (d *device) watchEvents() (stop func() error, err error) {
	return watch(d.context.EventDescriptor(), "asynchronous events", func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.readEvents()
	})
}

// readEvents handles every event that waits. The caller holds mu.
func (d *device) readEvents() {
	for {
		event, err := d.context.NextEvent()
		switch {
		case err == nil:
			d.handle(event)
		case errors.Is(err, unix.EAGAIN):
			return
		case !errors.Is(err, unix.EINTR):
			d.fail(fmt.Errorf("%w: the adapter was removed or reset", err))
			return
		}
	}
}

func (d *device) handle(event sys.Event) {
	d.config.Log.Debug().Stringer("device", d.attrs.Port).Stringer("event", event).Msg("asynchronous event")
	cause, isFailure := eventCauses[event.Type]
	if event.QP == nil && event.SRQ == nil {
		if isFailure && (event.Type != sys.EventPortError || event.Port == d.attrs.Port.Number) {
			d.fail(fmt.Errorf("%s: %s", event, cause))
		}
		return
	}
	for _, q := range d.qps {
		switch {
		case q.handle != event.QP && (q.shared == nil || q.shared.handle != event.SRQ):
		case event.Type == sys.EventLastReceive:
			q.letGo()
		case q.failure == nil:
			q.failure = fmt.Errorf("ibv: %s to %s: %s: %s", d.attrs.Port, q.peer.Name, event, cause)
			d.report(q.tag, q.failure)
		}
	}
}

// fail ends the device, if nothing has. The caller holds mu.
func (d *device) fail(cause error) {
	if d.failure == nil {
		d.failure = fmt.Errorf("ibv: %s: %w", d.attrs.Port, cause)
		d.report(verbs.EveryQP, d.failure)
	}
}

func (d *device) report(tag verbs.QPTag, err error) {
	d.events = append(d.events, verbs.Completion{QP: tag, Op: verbs.OpEvent, Err: err})
	d.bell.Ring()
}
