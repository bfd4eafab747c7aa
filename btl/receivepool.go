package btl

import (
	"fmt"

	"github.com/gobtl/gobtl/verbs"
)

// maxRepostBatch bounds the buffers that wait to be posted again in one call.
const maxRepostBatch = 16

// A receivePool keeps a receive queue full. A buffer's work id is its index.
type receivePool struct {
	queue  verbs.Receiver
	region *verbs.Region
	size   int
	count  int
	spent  []verbs.Receive
}

// newReceivePool returns count buffers for a queue, ready for repost. It is called without the lock.
func (d *device) newReceivePool(queue verbs.Receiver, count int) (*receivePool, error) {
	size := d.plan.bufferSize()
	region, err := d.alloc(count * size)
	for err != nil && count > minReceives {
		d.warnOfLockedMemory(err)
		count = max(count/4, minReceives)
		region, err = d.alloc(count * size)
	}
	if err != nil {
		return nil, fmt.Errorf("allocate the least receive buffers, %d of %d bytes: %w", count, size, err)
	}
	p := &receivePool{queue: queue, region: region, size: size, count: count}
	for id := range verbs.WorkID(count) {
		p.spent = append(p.spent, verbs.Receive{ID: id, Buffer: p.buffer(id)})
	}
	return p, nil
}

func (p *receivePool) buffer(id verbs.WorkID) verbs.Segment {
	return p.region.Segment(int(id)*p.size, p.size)
}

// recycle takes back a buffer, and returns how many it has posted again as a result.
func (p *receivePool) recycle(id verbs.WorkID) (reposted int, err error) {
	p.spent = append(p.spent, verbs.Receive{ID: id, Buffer: p.buffer(id)})
	if len(p.spent) < min(p.count/4, maxRepostBatch) {
		return 0, nil
	}
	reposted = len(p.spent)
	return reposted, p.repost()
}

func (p *receivePool) repost() error {
	err := p.queue.PostRecv(p.spent)
	p.spent = p.spent[:0]
	return err
}
