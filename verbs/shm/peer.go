package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

var errPeerGone = errors.New("the peer has closed its end or died")

// A peer is the other end of a queue pair, as this process sees it.
type peer struct {
	block
	sent    uint32 // of its receives that this end has used up
	token   uint64
	header  *header
	rope    rope
	process process
	arenaFD int
	chunks  chunks

	mu     sync.Mutex     // for adding to chunks and mapped
	mapped []*regionEntry // whose mappers this end has raised
}

func openPeer(d *device, to verbs.Address) (*peer, error) {
	theirs, err := parseAddress(to)
	if err != nil {
		return nil, err
	}
	p := &peer{token: theirs.Token, arenaFD: -1, rope: rope{fd: -1}}
	if err := p.attach(theirs, to.Files[0], to.Files[1]); err != nil {
		return nil, errors.Join(err, p.close())
	}
	p.process.init(d, to.PID, theirs.IdentityAddress, p.header.identity.Load())
	return p, nil
}

func parseAddress(to verbs.Address) (address, error) {
	var theirs address
	n, err := binary.Decode(to.Bytes, binary.LittleEndian, &theirs)
	switch {
	case err != nil || n != len(to.Bytes) || theirs.Version != layoutVersion:
		return theirs, errors.New("the peer's address is not from this version of shm; run one build on every rank")
	case len(to.Files) != 2:
		return theirs, fmt.Errorf("the peer's address has %d descriptors, not 2; both ends must be on one host", len(to.Files))
	case theirs.RecvDepth > maxDepth || theirs.Block%apart != 0 || theirs.Token == 0:
		return theirs, errors.New("the peer's address is malformed")
	}
	return theirs, nil
}

func (p *peer) attach(theirs address, arena, bell *os.File) (err error) {
	if p.arenaFD, err = duplicate(arena); err != nil {
		return err
	}
	if p.rope.fd, err = duplicate(bell); err != nil {
		return err
	}
	if seals, err := unix.FcntlInt(uintptr(p.arenaFD), unix.F_GET_SEALS, 0); err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return errors.New("the peer's shared memory is not sealed against shrinking")
	}
	first, err := p.mapChunk(0)
	if err != nil {
		return err
	}
	p.header = viewHeader(first)
	p.rope.asleep = &p.header.asleep

	depth := int(theirs.RecvDepth)
	queues, err := p.view(theirs.Block, blockSize(depth))
	if err != nil {
		return err
	}
	p.block = viewBlock(queues, depth)
	return nil
}

func duplicate(file *os.File) (int, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return -1, limitError("keep the peer's descriptor", err)
	}
	return fd, nil
}

// view returns n bytes of the peer's arena, mapping them if need be.
func (p *peer) view(offset uint64, n int) ([]byte, error) {
	if n == 0 {
		return nil, nil
	}
	index := chunkAt(offset)
	if offset < headerSize || index >= maxChunks || uint64(n) > uint64(chunkEnd(index))-offset {
		return nil, fmt.Errorf("%d bytes at %#x lie outside the peer's shared memory", n, offset)
	}
	chunk := p.chunks.get(index)
	if chunk == nil {
		var err error
		if chunk, err = p.mapChunk(index); err != nil {
			return nil, err
		}
	}
	return chunk[int(offset)-chunkStart(index):][:n:n], nil
}

func (p *peer) mapChunk(index int) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if chunk := p.chunks.get(index); chunk != nil {
		return chunk, nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(p.arenaFD, &stat); err != nil {
		return nil, fmt.Errorf("measure the peer's shared memory: %w", err)
	}
	if int(stat.Size) < chunkEnd(index) {
		return nil, fmt.Errorf("bytes from %#x lie outside the peer's shared memory, which ends at %#x", chunkStart(index), stat.Size)
	}
	err := p.chunks.add(p.arenaFD, index)
	return p.chunks.get(index), err
}

// mapRegion returns part of a region, whose pages the peer then reuses for nothing else until close.
func (p *peer) mapRegion(at verbs.Remote, n int) ([]byte, error) {
	if !isShared(at) {
		return nil, errors.New("they are not from its Alloc")
	}
	b, err := p.view(at.Addr, n)
	if err != nil {
		return nil, err
	}
	// The owner revokes the key and then reads mappers, so one end sees the other.
	entry := p.header.regions.entry(at.Key)
	entry.mappers.Add(1)
	if err := p.header.regions.check(at, n); err != nil {
		entry.mappers.Add(-1)
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mapped = append(p.mapped, entry)
	return b, nil
}

func (p *peer) isOpen() bool { return p.gate.open.Load() == p.token }

// awaitCopies returns once the peer is not copying, or is dead.
func (p *peer) awaitCopies() {
	const longestPause = 10 * time.Millisecond
	for pause := 10 * time.Microsecond; p.isCopying() && !p.rope.cut(); pause = min(2*pause, longestPause) {
		time.Sleep(pause)
	}
}

func (p *peer) isCopying() bool {
	return p.gate.copying.Load() != 0 && p.gate.owner.Load() == p.token
}

func (p *peer) close() error {
	for _, entry := range p.mapped {
		entry.mappers.Add(-1)
	}
	errs := []error{p.chunks.unmap()}
	for _, fd := range []int{p.arenaFD, p.rope.fd} {
		if fd >= 0 {
			errs = append(errs, unix.Close(fd))
		}
	}
	return errors.Join(errs...)
}
