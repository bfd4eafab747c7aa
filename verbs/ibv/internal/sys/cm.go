package sys

import (
	"bytes"
	"math/bits"
	"net/netip"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	cmCreateChannel  = rdmacm.need("rdma_create_event_channel")
	cmDestroyChannel = rdmacm.need("rdma_destroy_event_channel")
	cmGetEvent       = rdmacm.need("rdma_get_cm_event")
	cmAckEvent       = rdmacm.need("rdma_ack_cm_event")
	cmEventName      = rdmacm.need("rdma_event_str")
	cmCreateID       = rdmacm.need("rdma_create_id")
	cmDestroyID      = rdmacm.need("rdma_destroy_id")
	cmSetOption      = rdmacm.need("rdma_set_option")
	cmBind           = rdmacm.need("rdma_bind_addr")
	cmListen         = rdmacm.need("rdma_listen")
	cmSourcePort     = rdmacm.need("rdma_get_src_port")
	cmResolveAddress = rdmacm.need("rdma_resolve_addr")
	cmResolveRoute   = rdmacm.need("rdma_resolve_route")
	cmQPAttr         = rdmacm.need("rdma_init_qp_attr")
	cmConnect        = rdmacm.need("rdma_connect")
	cmAccept         = rdmacm.need("rdma_accept")
	cmReject         = rdmacm.need("rdma_reject")
	cmEstablish      = rdmacm.need("rdma_establish")
)

type (
	// A CMChannel carries the events of IDs.
	CMChannel opaque
	// An ID is librdmacm's socket. It names a queue pair by number and never owns one.
	ID opaque
)

// NewCMChannel loads librdmacm and calls rdma_create_event_channel.
func NewCMChannel() (*CMChannel, error) {
	if err := loadCM(); err != nil {
		return nil, err
	}
	channel, err := cmCreateChannel.create()
	return pointer[CMChannel](channel), err
}

// Descriptor is readable while NextEvent has an event.
func (c *CMChannel) Descriptor() int { return int(*field[int32](c, atCMChannelFD)) }

// Close is rdma_destroy_event_channel. Its IDs are closed first.
func (c *CMChannel) Close() { _, _ = cmDestroyChannel.call(address(c)) }

// A CMEvent is a copy of an event that is already acknowledged.
type CMEvent struct {
	Type    uint32
	Status  int32  // a negated error number, or the transport's own code
	ID      *ID    // of a CMRequest, a new one that the caller must close
	Private []byte // of a CMRequest; may be padded with zeros
}

func (e CMEvent) String() string { return cmEventName.describe(e.Type) }

// NextEvent is rdma_get_cm_event and rdma_ack_cm_event.
func (c *CMChannel) NextEvent() (CMEvent, error) {
	var raw *cmEvent
	if err := cmGetEvent.do(address(c), uintptr(unsafe.Pointer(&raw))); err != nil {
		return CMEvent{}, err
	}
	event := CMEvent{Type: raw.Event, Status: raw.Status, ID: raw.Id}
	if param := field[ConnParam](raw, atCMEventConn); raw.Event == CMRequest && param.PrivateData != nil {
		event.Private = bytes.Clone(unsafe.Slice(param.PrivateData, param.PrivateDataLen))
	}
	return event, cmAckEvent.do(address(raw))
}

// NewID is rdma_create_id, for reliable connections.
func (c *CMChannel) NewID() (id *ID, err error) {
	err = cmCreateID.do(address(c), uintptr(unsafe.Pointer(&id)), 0, cmPortSpaceTCP)
	return id, err
}

// Close is rdma_destroy_id, which also disconnects.
func (id *ID) Close() error { return cmDestroyID.do(address(id)) }

// SetTrafficClass is rdma_set_option with RDMA_OPTION_ID_TOS.
func (id *ID) SetTrafficClass(class uint8) error {
	return cmSetOption.do(address(id), cmLevelID, cmOptionTOS, uintptr(unsafe.Pointer(&class)), 1)
}

// Bind is rdma_bind_addr, on a free port. Scope is the interface of a link-local address.
func (id *ID) Bind(ip netip.Addr, scope int) error {
	return cmBind.do(address(id), uintptr(socketAddress(netip.AddrPortFrom(ip, 0), scope)))
}

// Adapter names the device and port that the ID is bound to, if any.
func (id *ID) Adapter() (device string, port int) {
	context := *field[*Context](id, atIDContext)
	if context == nil {
		return "", 0
	}
	return context.Device().Name(), int(*field[uint8](id, atIDPort))
}

// Listen is rdma_listen, and returns the port.
func (id *ID) Listen(backlog int) (uint16, error) {
	err := cmListen.do(address(id), uintptr(backlog))
	port, _ := cmSourcePort.call(address(id))
	return bits.ReverseBytes16(uint16(port)), err
}

// ResolveAddress is rdma_resolve_addr, from the address that the ID is bound to.
func (id *ID) ResolveAddress(to netip.AddrPort, scope int, limit time.Duration) error {
	return cmResolveAddress.do(address(id), 0, uintptr(socketAddress(to, scope)), uintptr(limit.Milliseconds()))
}

// ResolveRoute is rdma_resolve_route.
func (id *ID) ResolveRoute(limit time.Duration) error {
	return cmResolveRoute.do(address(id), uintptr(limit.Milliseconds()))
}

// QPAttr is rdma_init_qp_attr: what takes a queue pair to state on this connection.
func (id *ID) QPAttr(state uint32) (QPAttr, int, error) {
	attr, mask := QPAttr{QpState: state}, int32(0)
	err := cmQPAttr.do(address(id), uintptr(unsafe.Pointer(&attr)), uintptr(unsafe.Pointer(&mask)))
	return attr, int(mask), err
}

// Connect is rdma_connect. Private holds from 1 to 56 bytes.
func (id *ID) Connect(param ConnParam, private []byte) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&private[0])
	param.PrivateData, param.PrivateDataLen = &private[0], uint8(len(private))
	return cmConnect.do(address(id), uintptr(unsafe.Pointer(&param)))
}

// Accept is rdma_accept.
func (id *ID) Accept(param ConnParam) error {
	return cmAccept.do(address(id), uintptr(unsafe.Pointer(&param)))
}

// Reject is rdma_reject.
func (id *ID) Reject() error { return cmReject.do(address(id), 0, 0) }

// Establish is rdma_establish, the answer to a CMResponse.
func (id *ID) Establish() error { return cmEstablish.do(address(id)) }

func socketAddress(at netip.AddrPort, scope int) unsafe.Pointer {
	port := bits.ReverseBytes16(at.Port())
	if at.Addr().Is4() {
		return unsafe.Pointer(&unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port, Addr: at.Addr().As4()})
	}
	return unsafe.Pointer(&unix.RawSockaddrInet6{Family: unix.AF_INET6, Port: port, Addr: at.Addr().As16(), Scope_id: uint32(scope)})
}
