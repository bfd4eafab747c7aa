package pmix

import (
	"bytes"
	"fmt"
	"runtime"
)

// A library holds the C functions. They block, and are safe for concurrent use.
type library struct {
	init        func(self *proc, info *info, count uintptr) status
	put         func(scope uint8, key string, v *value) status
	commit      func() status
	fence       func(procs *proc, procCount uintptr, info *info, count uintptr) status
	get         func(owner *proc, key string, info *info, count uintptr, v **value) status
	finalize    func(info *info, count uintptr) status
	errorString func(status) string
	freeValue   func(*value)
	freeBytes   func(*byte)
}

func (l *library) check(call string, s status) error {
	if s != 0 {
		return fmt.Errorf("%s: %s (%d)", call, l.errorString(s), s)
	}
	return nil
}

// A Client is this process's connection to its PMIx server. Its calls block
// in C and cannot be interrupted.
type Client struct {
	Rank, Size int

	lib  *library
	self proc
}

// Connect loads the library and joins the job that the environment names.
func Connect() (*Client, error) {
	lib, err := load()
	if err != nil {
		return nil, err
	}
	c := &Client{lib: lib}
	if err := lib.check("PMIx_Init", lib.init(&c.self, nil, 0)); err != nil {
		return nil, err
	}
	size, err := c.get(everyRank, "pmix.job.size", typeUint32)
	if err != nil {
		return nil, fmt.Errorf("ask the size of the job: %w", err)
	}
	defer lib.freeValue(size)
	c.Rank, c.Size = int(c.self.rank), int(uint32(size.word))
	return c, nil
}

// Put makes data available to all ranks after the next Fence.
func (c *Client) Put(key string, data []byte) error {
	// A spare byte at the end gives an empty value an address too.
	padded := append(bytes.Clone(data), 0)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&padded[0])
	var v value
	v.setBytes(padded)
	if err := c.lib.check("PMIx_Put", c.lib.put(scopeGlobal, key, &v)); err != nil {
		return err
	}
	return c.lib.check("PMIx_Commit", c.lib.commit())
}

// Fence waits for all ranks and brings what they have put to every host.
func (c *Client) Fence() error {
	return c.lib.check("PMIx_Fence", c.lib.fence(c.peer(everyRank), 1, flag("pmix.collect"), 1))
}

// Get returns what a rank has put. It may wait for a key that it has not.
func (c *Client) Get(rank int, key string) ([]byte, error) {
	v, err := c.get(uint32(rank), key, typeByteObject)
	if err != nil {
		return nil, err
	}
	defer c.lib.freeValue(v)
	defer c.lib.freeBytes(*v.address())
	return bytes.Clone(bytes.TrimSuffix(v.bytes(), []byte{0})), nil
}

// Finalize leaves the job. No other call may be in progress.
func (c *Client) Finalize() error {
	return c.lib.check("PMIx_Finalize", c.lib.finalize(nil, 0))
}

func (c *Client) peer(rank uint32) *proc { return &proc{namespace: c.self.namespace, rank: rank} }

// get returns a value in C memory, which the caller frees.
func (c *Client) get(rank uint32, key string, kind uint16) (*value, error) {
	var v *value
	if err := c.lib.check("PMIx_Get", c.lib.get(c.peer(rank), key, nil, 0, &v)); err != nil {
		return nil, err
	}
	if v.kind != kind {
		defer c.lib.freeValue(v)
		return nil, fmt.Errorf("PMIx_Get: the value has type %d, not %d", v.kind, kind)
	}
	return v, nil
}
