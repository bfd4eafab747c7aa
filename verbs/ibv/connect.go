package ibv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

// hopLimit is the time to live of routed packets.
const hopLimit = 64

// An address is what verbs.Address carries.
type address struct {
	QP  uint32
	PSN uint32     // the number of its first packet
	IP  netip.Addr // the endpoint chosen for this connection

	// Set by the end that listens through librdmacm.
	Port   uint16 `json:",omitzero"`
	Secret string `json:",omitzero"`
}

func decode[T any](encoded []byte, what string) (value T, err error) {
	if err := json.Unmarshal(encoded, &value); err != nil {
		return value, fmt.Errorf("the peer's %s is not an adapter's: %w", what, err)
	}
	return value, nil
}

func (q *qp) Address() verbs.Address {
	encoded, _ := json.Marshal(q.self) // it has no field that can fail
	return verbs.Address{Bytes: encoded}
}

func (q *qp) Connect(ctx context.Context, peer verbs.Address) error {
	return q.dev.wrap("connect to "+q.peer.Name, q.connect(ctx, peer))
}

func (q *qp) connect(ctx context.Context, encoded verbs.Address) error {
	peer, err := decode[address](encoded.Bytes, "address")
	if err != nil {
		return err
	}
	q.joining.Lock()
	defer q.joining.Unlock()
	switch {
	case !peer.IP.IsValid():
		return errors.New("the peer's address has no GID")
	case q.life.Err() != nil:
		return os.ErrClosed
	case ctx.Err() != nil:
		return ctx.Err()
	case q.tried:
		return errors.New("a queue pair connects only once")
	}
	q.tried = true
	if q.manager != nil {
		err = q.manager.connect(ctx, peer)
	} else {
		err = q.connectDirectly(peer)
	}
	if err != nil {
		return fmt.Errorf("from %s to %s: %w", q.route.source, peer.IP, err)
	}
	attr, err := q.handle.Query(sys.SetPathMTU)
	if err != nil {
		return err
	}
	mtu := cmp.Or(mtuBytes(attr.PathMtu), mtuBytes(q.mtu)) // iWARP drivers may report none
	ordered := q.handle.WritesLandInOrder()
	q.dev.config.Log.Debug().Stringer("device", q.dev.attrs.Port).Str("peer", q.peer.Name).Stringer("from", q.route.source).
		Stringer("to", peer.IP).Bool("rdmacm", q.route.managed).Int("mtu", mtu).Bool("ordered", ordered).Msg("connected a queue pair")

	q.dev.mu.Lock()
	defer q.dev.mu.Unlock()
	q.granted.MTU, q.granted.Ordered = mtu, ordered
	if errors.Is(q.noPosts, errNotConnected) { // and not ended already
		q.noPosts = nil
	}
	return nil
}

// connectDirectly takes the queue pair to ready-to-send, with no traffic.
func (q *qp) connectDirectly(peer address) error {
	config := &q.dev.config
	attr := sys.QPAttr{
		QpState:   sys.StateRTR,
		PathMtu:   q.mtu,
		DestQpNum: peer.QP,
		RqPsn:     peer.PSN,
		SqPsn:     q.self.PSN,
		AhAttr:    sys.AHAttr{Dlid: q.peer.LID, Sl: config.ServiceLevel, PortNum: uint8(q.dev.attrs.Port.Number)},
	}
	if q.dev.self.Global || q.peer.Global {
		attr.AhAttr.IsGlobal = 1
		attr.AhAttr.Grh = sys.GlobalRoute{Dgid: peer.IP.As16(), SgidIndex: uint8(q.route.source.Index), HopLimit: hopLimit, TrafficClass: config.TrafficClass}
	}
	q.tune(&attr)
	const toReceive = sys.SetState | sys.SetPath | sys.SetPathMTU | sys.SetPeerQP | sys.SetRecvPSN | sys.SetReadsIn | sys.SetMinRNRTimer
	if err := q.handle.Modify(&attr, toReceive); err != nil {
		// On RoCE the kernel looks for the next hop here.
		return fmt.Errorf("%w (the peer's port may be out of reach; check routes and gid_index)", err)
	}
	attr.QpState = sys.StateRTS
	const toSend = sys.SetState | sys.SetSendPSN | sys.SetTimeout | sys.SetRetryCount | sys.SetRNRRetry | sys.SetReadsOut
	return q.handle.Modify(&attr, toSend)
}

// tune fills in the attributes that come from settings. A mask picks those that apply.
func (q *qp) tune(attr *sys.QPAttr) {
	config := &q.dev.config
	attr.QpAccessFlags = targetAccess
	attr.Timeout, attr.RetryCnt = config.Timeout, config.RetryCount
	attr.RnrRetry, attr.MinRnrTimer = config.RNRRetry, config.MinRNRTimer
	attr.MaxRdAtomic, attr.MaxDestRdAtomic = q.reads(), q.reads()
}

// reads is how many reads may be in flight each way.
func (q *qp) reads() uint8 { return min(q.dev.self.Reads, q.peer.Reads) }
