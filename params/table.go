package params

import (
	"math"
	"time"

	"github.com/rs/zerolog"

	"github.com/gobtl/gobtl/verbs"
)

// table declares every setting. Parsing, checking, "gobtl params keys" and the
// manual all read it, so a new setting is a field of Settings and a row here.
var table = []Key{
	mtus.key("mtu", "1024", func(s *Settings) *int { return &s.MTU },
		"Largest path MTU. A connection uses the least of both ends' values and both ports' active MTUs."),
	onOff.key("use_eager_rdma", "on", func(s *Settings) *bool { return &s.UseEagerRDMA },
		"Write small messages straight into a ring at the receiver. Safe on every adapter."),
	sizes(-1, 1*mib).key("max_inline_data", "128", func(s *Settings) *int { return &s.MaxInlineData },
		"Bytes to ask to carry inside a work request; -1 takes as much as the device gives."),
	queueLists.key("receive_queues", "auto", func(s *Settings) *Queues { return &s.ReceiveQueues },
		"Receive buffers, per peer (P) or shared (S). An upper bound that shrinks to fit lockable memory."),
	onOff.key("ignore_device", "off", func(s *Settings) *bool { return &s.IgnoreDevice },
		"Never use the device."),
	sizes(0, 256*kib).key("eager_limit", "12K", func(s *Settings) *int { return &s.EagerLimit },
		"Largest message sent before its receive is posted; 0 makes every send wait, which exposes deadlocks."),
	counts(0, 1<<20).key("max_eager_rdma", "16", func(s *Settings) *int { return &s.MaxEagerRDMA },
		"Most peers that get an eager RDMA ring."),
	counts(0, 1<<30).key("eager_rdma_threshold", "16", func(s *Settings) *int { return &s.EagerRDMAThreshold },
		"Messages from a peer before it gets a ring, in a job with more peers than rings."),
	sizes(4*kib, 32*mib).key("eager_rdma_size", "256K", func(s *Settings) *int { return &s.EagerRDMASize },
		"Bytes in each eager RDMA ring."),
	counts(1, 1<<20).key("max_send_wr", "128", func(s *Settings) *int { return &s.MaxSendWR },
		"Send queue depth to ask for; less is taken if the device refuses."),
	counts(1, 1024).key("max_sge", "3", func(s *Settings) *int { return &s.MaxSGE },
		"Scatter/gather entries to ask for in a work request; fewer are taken if the device refuses."),
	counts(1, 1<<24).key("cq_size", "8192", func(s *Settings) *int { return &s.CQSize },
		"Entries to ask for in a completion queue."),
	sizes(4*kib, 1*gib).key("rdma_pipeline_frag_size", "1M", func(s *Settings) *int { return &s.RDMAPipelineFragSize },
		"Bytes of a large message registered and moved at a time."),
	sizes(0, 1024*gib).key("reg_cache_size", "256M", func(s *Settings) *int { return &s.RegCacheSize },
		"Most bytes kept registered between transfers; 0 turns the cache off."),
	onOff.key("single_copy", "on", func(s *Settings) *bool { return &s.SingleCopy },
		"Let shm copy large messages straight between processes (process_vm_readv)."),
	oneOf(verbs.ConnectAuto, verbs.ConnectVerbs, verbs.ConnectRDMACM).key("connect", "auto", func(s *Settings) *verbs.ConnectVia { return &s.Connect },
		"How adapters' queue pairs are joined; auto takes librdmacm on iWARP only."),
	counts(-1, 255).key("gid_index", "-1", func(s *Settings) *int { return &s.GIDIndex },
		"Entry of the port's GID table to use; -1 picks the one that routes to the peer."),
	partitionKeys.key("pkey", "0", func(s *Settings) *int { return &s.PKey },
		"InfiniBand partition key; 0 takes the port's first."),
	counts(0, 15).key("ib_service_level", "0", func(s *Settings) *int { return &s.IBServiceLevel },
		"InfiniBand service level."),
	counts(0, 255).key("traffic_class", "0", func(s *Settings) *int { return &s.TrafficClass },
		"Traffic class of routed packets; on RoCE v2, four times the DSCP plus the ECN bits."),
	counts(0, 31).key("ib_timeout", "20", func(s *Settings) *int { return &s.IBTimeout },
		"Wait for an acknowledgement, as N in 4.096 µs × 2^N; 0 waits for ever."),
	counts(0, 7).key("ib_retry_count", "7", func(s *Settings) *int { return &s.IBRetryCount },
		"Resends of an unacknowledged packet before the connection fails."),
	counts(0, 7).key("ib_rnr_retry", "7", func(s *Settings) *int { return &s.IBRNRRetry },
		"Resends to a shared receive queue that has no buffer ready; 7 is endless."),
	counts(0, 31).key("ib_min_rnr_timer", "12", func(s *Settings) *int { return &s.IBMinRNRTimer },
		"InfiniBand's code for the pause before such a resend; 12 is 0.64 ms."),
	counts(1, 255).key("ib_max_rdma_dst_ops", "4", func(s *Settings) *int { return &s.IBMaxRDMADstOps },
		"RDMA reads in flight on a connection."),
	counts(0, math.MaxInt).key("model_seed", "1", func(s *Settings) *int { return &s.ModelSeed },
		"Seed of the delays in a model of an adapter."),

	deviceLists.jobKey("devices", "shm,verbs,tcp", func(s *Settings) *[]string { return &s.Devices },
		"Devices to use, in order of preference; ^NAME excludes one."),
	logLevels.jobKey("log", "warn", func(s *Settings) *zerolog.Level { return &s.Log },
		"Least severe messages to print on standard error."),
	onOff.jobKey("stats", "off", func(s *Settings) *bool { return &s.Stats },
		"At close, print a JSON line of counters for each device on standard error."),
	sizes(0, 1024*gib).jobKey("unexpected_limit", "64M", func(s *Settings) *int { return &s.UnexpectedLimit },
		"Most bytes that a rank holds of messages whose receives are not yet posted."),
	durations(time.Millisecond, 24*time.Hour).jobKey("startup_timeout", "2m", func(s *Settings) *time.Duration { return &s.StartupTimeout },
		"How long to wait for the other ranks at start-up."),
	durations(0, 24*time.Hour).jobKey("spin_time", "500us", func(s *Settings) *time.Duration { return &s.SpinTime },
		"How long a waiting call polls before it sleeps."),
	portRanges.jobKey("tcp_port_range", "any", func(s *Settings) *PortRange { return &s.TCPPortRange },
		"TCP ports that a rank may listen on."),
}
