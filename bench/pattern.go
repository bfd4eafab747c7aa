package bench

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
)

// A Pattern is the content of one message. It differs with each field and
// along the message, so that stale, shifted or misrouted bytes are noticed.
type Pattern struct{ Sender, Iteration, Slot int }

// patternWords yields the pattern eight bytes at a time.
type patternWords uint64

func (p Pattern) words() patternWords {
	return patternWords(rand.NewPCG(uint64(p.Sender)<<32|uint64(p.Slot), uint64(p.Iteration)).Uint64())
}

func (w *patternWords) next() uint64 {
	*w += 0x9e3779b97f4a7c15 // odd, so that no word repeats
	return uint64(*w ^ *w>>32)
}

// Fill writes the pattern over message.
func (p Pattern) Fill(message []byte) {
	words := p.words()
	for ; len(message) >= 8; message = message[8:] {
		binary.LittleEndian.PutUint64(message, words.next())
	}
	copy(message, binary.LittleEndian.AppendUint64(nil, words.next()))
}

// Matches reports whether every byte of message is as Fill wrote it.
func (p Pattern) Matches(message []byte) bool {
	words := p.words()
	for ; len(message) >= 8; message = message[8:] {
		if binary.LittleEndian.Uint64(message) != words.next() {
			return false
		}
	}
	return bytes.HasPrefix(binary.LittleEndian.AppendUint64(nil, words.next()), message)
}
