//go:build ignore

// The input of layouts.sh. Structures that hold a pthread mutex differ between
// amd64 and arm64, but only after the fields used here, so they stay opaque and
// are read by offset. So are the members of unions.

// +godefs map struct_ibv_context Context
// +godefs map struct_ibv_pd PD
// +godefs map struct_ibv_cq CQ
// +godefs map struct_ibv_srq SRQ
// +godefs map struct_rdma_cm_id ID

package sys

/*
#include <stddef.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#define AT(type, field) offsetof(struct type, field)
enum {
	device_transport  = AT(ibv_device, transport_type),
	device_name       = AT(ibv_device, name),
	context_poll      = AT(ibv_context, ops.poll_cq),
	context_notify    = AT(ibv_context, ops.req_notify_cq),
	context_post_send = AT(ibv_context, ops.post_send),
	context_post_recv = AT(ibv_context, ops.post_recv),
	context_post_srq  = AT(ibv_context, ops.post_srq_recv),
	context_async_fd  = AT(ibv_context, async_fd),
	context_query     = (int)AT(verbs_context, query_port) - (int)AT(verbs_context, context),
	channel_fd        = AT(ibv_comp_channel, fd),
	cq_depth          = AT(ibv_cq, cqe),
	qp_number         = AT(ibv_qp, qp_num),
	wr_remote_addr    = AT(ibv_send_wr, wr.rdma.remote_addr),
	wr_remote_key     = AT(ibv_send_wr, wr.rdma.rkey),
	wr_last_union     = sizeof(struct ibv_send_wr) - AT(ibv_send_wr, bind_mw),
	cm_channel_fd     = AT(rdma_event_channel, fd),
	cm_event_conn     = AT(rdma_cm_event, param.conn),
	id_port           = AT(rdma_cm_id, port_num),
	id_context        = AT(rdma_cm_id, verbs),
	context_device    = AT(ibv_context, device),
};
*/
import "C"

type (
	DeviceAttr  C.struct_ibv_device_attr
	portAttr    C.struct_ibv_port_attr
	MR          C.struct_ibv_mr
	QPCap       C.struct_ibv_qp_cap
	QPInitAttr  C.struct_ibv_qp_init_attr
	QPAttr      C.struct_ibv_qp_attr
	AHAttr      C.struct_ibv_ah_attr
	GlobalRoute C.struct_ibv_global_route
	srqAttr     C.struct_ibv_srq_attr
	srqInitAttr C.struct_ibv_srq_init_attr
	sge         C.struct_ibv_sge
	sendWR      C.struct_ibv_send_wr
	recvWR      C.struct_ibv_recv_wr
	WC          C.struct_ibv_wc
	asyncEvent  C.struct_ibv_async_event
	ConnParam   C.struct_rdma_conn_param
	cmEvent     C.struct_rdma_cm_event
)

const (
	atDeviceTransport = C.device_transport
	atDeviceName      = C.device_name
	atContextDevice   = C.context_device
	atContextPoll     = C.context_poll
	atContextNotify   = C.context_notify
	atContextPostSend = C.context_post_send
	atContextPostRecv = C.context_post_recv
	atContextPostSRQ  = C.context_post_srq
	atContextAsyncFD  = C.context_async_fd
	atContextQuery    = C.context_query
	atChannelFD       = C.channel_fd
	atCQDepth         = C.cq_depth
	atQPNumber        = C.qp_number
	atWRRemoteAddr    = C.wr_remote_addr
	atWRRemoteKey     = C.wr_remote_key
	sizeWRLastUnion   = C.wr_last_union
	atCMChannelFD     = C.cm_channel_fd
	atCMEventConn     = C.cm_event_conn
	atIDPort          = C.id_port
	atIDContext       = C.id_context

	TransportIB    = C.IBV_TRANSPORT_IB
	TransportIWARP = C.IBV_TRANSPORT_IWARP
	LinkEthernet   = C.IBV_LINK_LAYER_ETHERNET
	PortInit       = C.IBV_PORT_INIT
	PortArmed      = C.IBV_PORT_ARMED
	PortActive     = C.IBV_PORT_ACTIVE
	PortDeferred   = C.IBV_PORT_ACTIVE_DEFER
	PortNeedsGRH   = C.IBV_QPF_GRH_REQUIRED
	MTU256         = C.IBV_MTU_256
	MTU4096        = C.IBV_MTU_4096

	AccessLocalWrite  = C.IBV_ACCESS_LOCAL_WRITE
	AccessRemoteWrite = C.IBV_ACCESS_REMOTE_WRITE
	AccessRemoteRead  = C.IBV_ACCESS_REMOTE_READ

	TypeRC     = C.IBV_QPT_RC
	StateInit  = C.IBV_QPS_INIT
	StateRTR   = C.IBV_QPS_RTR
	StateRTS   = C.IBV_QPS_RTS
	StateError = C.IBV_QPS_ERR

	SetState       = C.IBV_QP_STATE
	SetAccess      = C.IBV_QP_ACCESS_FLAGS
	SetPKeyIndex   = C.IBV_QP_PKEY_INDEX
	SetPort        = C.IBV_QP_PORT
	SetPath        = C.IBV_QP_AV
	SetPathMTU     = C.IBV_QP_PATH_MTU
	SetTimeout     = C.IBV_QP_TIMEOUT
	SetRetryCount  = C.IBV_QP_RETRY_CNT
	SetRNRRetry    = C.IBV_QP_RNR_RETRY
	SetRecvPSN     = C.IBV_QP_RQ_PSN
	SetReadsOut    = C.IBV_QP_MAX_QP_RD_ATOMIC
	SetMinRNRTimer = C.IBV_QP_MIN_RNR_TIMER
	SetSendPSN     = C.IBV_QP_SQ_PSN
	SetReadsIn     = C.IBV_QP_MAX_DEST_RD_ATOMIC
	SetPeerQP      = C.IBV_QP_DEST_QPN

	wrWrite      = C.IBV_WR_RDMA_WRITE
	wrWriteImm   = C.IBV_WR_RDMA_WRITE_WITH_IMM
	wrSend       = C.IBV_WR_SEND
	wrRead       = C.IBV_WR_RDMA_READ
	sendSignaled = C.IBV_SEND_SIGNALED
	sendInline   = C.IBV_SEND_INLINE

	wcRecvImm = C.IBV_WC_RECV_RDMA_WITH_IMM

	StatusSuccess          = C.IBV_WC_SUCCESS
	StatusLocalLength      = C.IBV_WC_LOC_LEN_ERR
	StatusLocalOperation   = C.IBV_WC_LOC_QP_OP_ERR
	StatusLocalProtection  = C.IBV_WC_LOC_PROT_ERR
	StatusFlushed          = C.IBV_WC_WR_FLUSH_ERR
	StatusBadResponse      = C.IBV_WC_BAD_RESP_ERR
	StatusLocalAccess      = C.IBV_WC_LOC_ACCESS_ERR
	StatusRemoteInvalid    = C.IBV_WC_REM_INV_REQ_ERR
	StatusRemoteAccess     = C.IBV_WC_REM_ACCESS_ERR
	StatusRemoteOperation  = C.IBV_WC_REM_OP_ERR
	StatusRetryExceeded    = C.IBV_WC_RETRY_EXC_ERR
	StatusRNRRetryExceeded = C.IBV_WC_RNR_RETRY_EXC_ERR
	StatusRemoteAbort      = C.IBV_WC_REM_ABORT_ERR
	StatusResponseTimeout  = C.IBV_WC_RESP_TIMEOUT_ERR

	EventCQError     = C.IBV_EVENT_CQ_ERR
	EventQPFatal     = C.IBV_EVENT_QP_FATAL
	EventQPRequest   = C.IBV_EVENT_QP_REQ_ERR
	EventQPAccess    = C.IBV_EVENT_QP_ACCESS_ERR
	EventDeviceFatal = C.IBV_EVENT_DEVICE_FATAL
	EventPortError   = C.IBV_EVENT_PORT_ERR
	EventSRQError    = C.IBV_EVENT_SRQ_ERR
	EventLastReceive = C.IBV_EVENT_QP_LAST_WQE_REACHED

	CMAddressResolved = C.RDMA_CM_EVENT_ADDR_RESOLVED
	CMRouteResolved   = C.RDMA_CM_EVENT_ROUTE_RESOLVED
	CMRequest         = C.RDMA_CM_EVENT_CONNECT_REQUEST
	CMResponse        = C.RDMA_CM_EVENT_CONNECT_RESPONSE
	CMEstablished     = C.RDMA_CM_EVENT_ESTABLISHED
	CMDisconnected    = C.RDMA_CM_EVENT_DISCONNECTED
	cmPortSpaceTCP    = C.RDMA_PS_TCP
	cmLevelID         = C.RDMA_OPTION_ID
	cmOptionTOS       = C.RDMA_OPTION_ID_TOS
)
