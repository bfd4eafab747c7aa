// Package report writes benchmark results as text, CSV or JSON, and reads them back.
package report

// Version is the version of the JSON format. It changes when the meaning of a
// field does; fields may be added without a change.
const Version = 1

// A Unit is what a benchmark's figures are counted in.
type Unit string

// The units. A megabyte is a million bytes.
const (
	Microseconds       Unit = "us"
	MegabytesPerSecond Unit = "MB/s"
)

// A Report is the result of one benchmark over a range of sizes.
type Report struct {
	Title  string `json:"title"` // as OSU words it: "Latency", "Bi-Directional Bandwidth"
	Unit   Unit   `json:"unit"`
	Ranks  int    `json:"ranks,omitempty"`
	Window int    `json:"window,omitempty"`
	Method string `json:"method,omitempty"` // how the run departs from OSU's defaults
	Route  Route  `json:"route,omitzero"`
	Rows   []Row  `json:"rows"`
}

// A Route describes the connection between rank 0 and its partner.
type Route struct {
	Host          string  `json:"host"`
	PeerHost      string  `json:"peer_host"`
	Device        string  `json:"device"`
	PeerDevice    string  `json:"peer_device"`
	Entry         string  `json:"entry"` // of the device database
	Model         bool    `json:"model"` // a model of an adapter, not hardware
	MTU           int     `json:"mtu"`
	MaxInlineData int     `json:"max_inline_data"`
	EagerLimit    int     `json:"eager_limit"`
	EagerRDMA     bool    `json:"use_eager_rdma"`
	DataRate      float64 `json:"data_rate_gbps"` // 0 if there is no link
}

// A Row is the result for one message size. Its figures are in the report's unit.
type Row struct {
	Size  int     `json:"size"`
	Value float64 `json:"value"`

	Iterations  int          `json:"iterations,omitempty"`
	Min         float64      `json:"min,omitempty"` // over the ranks that keep time
	Max         float64      `json:"max,omitempty"`
	MessageRate float64      `json:"messages_per_second,omitempty"`
	LinkPercent float64      `json:"link_percent,omitempty"` // of the route's data rate
	Validation  Validation   `json:"validation,omitempty"`
	Percentiles []Percentile `json:"percentiles,omitempty"`
}

// A Validation is the outcome of checking the data. It is empty if none was checked.
type Validation string

// The outcomes.
const (
	Pass Validation = "Pass"
	Fail Validation = "Fail"
)

// A Percentile is the figure that Percent of the iterations did not exceed.
type Percentile struct {
	Percent float64 `json:"percent"`
	Value   float64 `json:"value"`
}

// A document is a report as it is saved in JSON.
type document struct {
	Version int `json:"format_version"`
	Report
}
