package sys

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	getDeviceList  = ibverbs.need("ibv_get_device_list")
	freeDeviceList = ibverbs.need("ibv_free_device_list")
	openDevice     = ibverbs.need("ibv_open_device")
	closeDevice    = ibverbs.need("ibv_close_device")
	queryDevice    = ibverbs.need("ibv_query_device")
	queryPort      = ibverbs.need("ibv_query_port")
	queryGID       = ibverbs.need("ibv_query_gid")
	queryPKey      = ibverbs.need("ibv_query_pkey")
	getAsyncEvent  = ibverbs.need("ibv_get_async_event")
	ackAsyncEvent  = ibverbs.need("ibv_ack_async_event")
	eventName      = ibverbs.need("ibv_event_type_str")
	allocPD        = ibverbs.need("ibv_alloc_pd")
	deallocPD      = ibverbs.need("ibv_dealloc_pd")
	regMR          = ibverbs.need("ibv_reg_mr")
	deregMR        = ibverbs.need("ibv_dereg_mr")

	// Only its presence matters: a library that has it gives every context a
	// query_port operation, and one that lacks it knows no active_speed_ex.
	queryGIDEx = ibverbs.want("_ibv_query_gid_ex")
)

type (
	// A Device is an adapter that libibverbs has a driver for.
	Device opaque
	// A Context is an open Device.
	Context opaque
	// A PD is a protection domain.
	PD opaque
)

// WithDevices loads libibverbs and calls use with every device. Afterwards only
// those that were opened stay valid.
func WithDevices(use func([]*Device) error) error {
	if err := loadVerbs(); err != nil {
		return err
	}
	var count int32
	list, err := getDeviceList.create(uintptr(unsafe.Pointer(&count)))
	if err != nil {
		return err
	}
	defer func() { _, _ = freeDeviceList.call(list) }()
	return use(unsafe.Slice(pointer[*Device](list), count))
}

// Name is the kernel's name for the device.
func (d *Device) Name() string { return unix.BytePtrToString(field[byte](d, atDeviceName)) }

// Transport is TransportIB, TransportIWARP or something else.
func (d *Device) Transport() int32 { return *field[int32](d, atDeviceTransport) }

// Open is ibv_open_device.
func (d *Device) Open() (*Context, error) {
	c, err := openDevice.create(address(d))
	return pointer[Context](c), err
}

// Close is ibv_close_device, which frees nothing that was made from the context.
func (c *Context) Close() error { return closeDevice.do(address(c)) }

// Device is what was opened.
func (c *Context) Device() *Device { return *field[*Device](c, atContextDevice) }

// Query is ibv_query_device.
func (c *Context) Query() (attr DeviceAttr, err error) {
	err = queryDevice.do(address(c), uintptr(unsafe.Pointer(&attr)))
	return attr, err
}

// PortAttr is ibv_port_attr, with a field that is newer than the headers of zlayouts.go.
type PortAttr struct {
	portAttr
	ActiveSpeedEx uint32 // 0 if the library or the kernel does not know it
}

// QueryPort is ibv_query_port.
func (c *Context) QueryPort(port int) (attr PortAttr, err error) {
	query := *queryPort // the exported function fills only the older fields, and ignores the size
	if queryGIDEx.address != 0 {
		query.address = *field[uintptr](c, atContextQuery)
	}
	err = query.do(address(c), uintptr(port), uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	return attr, err
}

// QueryGID is ibv_query_gid.
func (c *Context) QueryGID(port, index int) (netip.Addr, error) {
	var gid [2]uint64 // for its alignment
	err := queryGID.do(address(c), uintptr(port), uintptr(index), uintptr(unsafe.Pointer(&gid)))
	return netip.AddrFrom16(*field[[16]byte](&gid, 0)), err
}

// QueryPKey is ibv_query_pkey.
func (c *Context) QueryPKey(port, index int) (uint16, error) {
	var key [2]byte
	err := queryPKey.do(address(c), uintptr(port), uintptr(index), uintptr(unsafe.Pointer(&key)))
	return binary.BigEndian.Uint16(key[:]), err
}

// EventDescriptor is readable while NextEvent has an event.
func (c *Context) EventDescriptor() int { return int(*field[int32](c, atContextAsyncFD)) }

// An Event is an asynchronous event, already acknowledged. Its type says which
// of the other fields holds. The object may be gone: only compare its address.
type Event struct {
	Type uint32
	Port int
	QP   *QP
	SRQ  *SRQ
}

func (e Event) String() string { return eventName.describe(e.Type) }

// NextEvent is ibv_get_async_event and ibv_ack_async_event.
func (c *Context) NextEvent() (Event, error) {
	var raw struct {
		_ [0]uintptr // aligns the union
		asyncEvent
	}
	if err := getAsyncEvent.do(address(c), uintptr(unsafe.Pointer(&raw))); err != nil {
		return Event{}, err
	}
	_, _ = ackAsyncEvent.call(uintptr(unsafe.Pointer(&raw)))
	event := Event{Type: raw.Type}
	switch raw.Type {
	case EventPortError:
		event.Port = int(*field[int32](&raw.Element, 0))
	case EventQPFatal, EventQPRequest, EventQPAccess, EventLastReceive:
		event.QP = *field[*QP](&raw.Element, 0)
	case EventSRQError:
		event.SRQ = *field[*SRQ](&raw.Element, 0)
	}
	return event, nil
}

// NewPD is ibv_alloc_pd.
func (c *Context) NewPD() (*PD, error) {
	pd, err := allocPD.create(address(c))
	return pointer[PD](pd), err
}

// Close is ibv_dealloc_pd.
func (pd *PD) Close() error { return deallocPD.do(address(pd)) }

// Register is ibv_reg_mr. The caller keeps buf pinned until the region is closed.
func (pd *PD) Register(buf []byte, access int) (*MR, error) {
	mr, err := regMR.create(address(pd), uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(len(buf)), uintptr(access))
	return pointer[MR](mr), err
}

// Close is ibv_dereg_mr.
func (mr *MR) Close() error { return deregMR.do(address(mr)) }
