package sys

import "unsafe"

var (
	createChannel  = ibverbs.need("ibv_create_comp_channel")
	destroyChannel = ibverbs.need("ibv_destroy_comp_channel")
	createCQ       = ibverbs.need("ibv_create_cq")
	destroyCQ      = ibverbs.need("ibv_destroy_cq")
	createSRQ      = ibverbs.need("ibv_create_srq")
	destroySRQ     = ibverbs.need("ibv_destroy_srq")
	createQP       = ibverbs.need("ibv_create_qp")
	modifyQP       = ibverbs.need("ibv_modify_qp")
	queryQP        = ibverbs.need("ibv_query_qp")
	destroyQP      = ibverbs.need("ibv_destroy_qp")
	statusName     = ibverbs.need("ibv_wc_status_str")
	dataInOrder    = ibverbs.want("ibv_query_qp_data_in_order")
)

type (
	// A Channel carries the notifications of completion queues.
	Channel opaque
	// A CQ is a completion queue.
	CQ opaque
	// An SRQ is a shared receive queue.
	SRQ opaque
	// A QP is a queue pair.
	QP opaque
)

// NewChannel is ibv_create_comp_channel.
func (c *Context) NewChannel() (*Channel, error) {
	channel, err := createChannel.create(address(c))
	return pointer[Channel](channel), err
}

// Descriptor is readable while a notification waits.
func (c *Channel) Descriptor() int { return int(*field[int32](c, atChannelFD)) }

// Close is ibv_destroy_comp_channel.
func (c *Channel) Close() error { return destroyChannel.do(address(c)) }

// NewCQ is ibv_create_cq.
func (c *Context) NewCQ(depth int, channel *Channel) (*CQ, error) {
	cq, err := createCQ.create(address(c), uintptr(depth), 0, address(channel), 0)
	return pointer[CQ](cq), err
}

// Depth is the size that was granted.
func (cq *CQ) Depth() int { return int(*field[int32](cq, atCQDepth)) }

// Close is ibv_destroy_cq.
func (cq *CQ) Close() error { return destroyCQ.do(address(cq)) }

// NewSRQ is ibv_create_srq, for buffers of one segment. It returns the depth granted.
func (pd *PD) NewSRQ(depth int) (*SRQ, int, error) {
	init := srqInitAttr{Attr: srqAttr{MaxWr: uint32(depth), MaxSge: 1}}
	srq, err := createSRQ.create(address(pd), uintptr(unsafe.Pointer(&init)))
	return pointer[SRQ](srq), int(init.Attr.MaxWr), err
}

// Close is ibv_destroy_srq.
func (srq *SRQ) Close() error { return destroySRQ.do(address(srq)) }

// NewQP is ibv_create_qp, which writes what it granted to init.Cap.
func (pd *PD) NewQP(init *QPInitAttr) (*QP, error) {
	qp, err := createQP.create(address(pd), uintptr(unsafe.Pointer(init)))
	return pointer[QP](qp), err
}

// Number names the queue pair in completions and on the wire.
func (qp *QP) Number() uint32 { return *field[uint32](qp, atQPNumber) }

// Modify is ibv_modify_qp.
func (qp *QP) Modify(attr *QPAttr, mask int) error {
	return modifyQP.do(address(qp), uintptr(unsafe.Pointer(attr)), uintptr(mask))
}

// Query is ibv_query_qp.
func (qp *QP) Query(mask int) (attr QPAttr, err error) {
	var init QPInitAttr
	err = queryQP.do(address(qp), uintptr(unsafe.Pointer(&attr)), uintptr(mask), uintptr(unsafe.Pointer(&init)))
	return attr, err
}

// WritesLandInOrder reports whether the whole of an incoming write does. The
// queue pair must be ready to send.
func (qp *QP) WritesLandInOrder() bool {
	if dataInOrder.address == 0 {
		return false
	}
	whole, _ := dataInOrder.call(address(qp), wrWrite, 0) // with no flags, every version answers 1 or 0
	return int32(whole) == 1
}

// Close is ibv_destroy_qp. It waits until the queue pair's events are acknowledged.
func (qp *QP) Close() error { return destroyQP.do(address(qp)) }

// StatusName is ibv_wc_status_str.
func StatusName(status uint32) string { return statusName.describe(status) }
