package wire

import "github.com/gobtl/gobtl/verbs"

// A Kind says what a Control means, and which of its fields count.
type Kind uint16

// The kinds of control record.
const (
	// Message is a whole message whose Context is too large for a header: Context, Tag, payload.
	Message Kind = iota + 1

	// Announce stands for a message that stays with its sender until it is
	// matched: Context, Tag, Length, Send. Unless Mode is Copy, the receiver may
	// read it from Remote for as long as the sender's epoch equals Serial.
	Announce
	// Offer asks for a piece of an announced message: Send, Piece, Offset,
	// Length, Mode. Unless Mode is Copy, the piece may be written to Remote, and
	// if Serial is not zero, only by the end that wins that claim.
	Offer
	// Fragment carries the next bytes of an offered piece: Piece, payload.
	Fragment
	// Written says that the next Length bytes of an offered piece are in place: Piece.
	Written
	// Taken says that the receiver has read, or does not want, Length bytes of Send.
	Taken
	// Refuse says that the announced message Send will never be matched: Blame.
	Refuse
	// Withdraw asks to have the announcement Send refused if it is still unmatched.
	Withdraw

	// Lend lets the peer send Length more bytes of messages without announcing them.
	Lend
	// RingOffer gives the peer a ring of Length bytes at Remote.
	RingOffer
	// RingStart is the last record that comes as a send; the ring has the rest.
	RingStart

	// Ping asks for a Pong with the same Serial, which shows that the peer has read up to here.
	Ping
	// Pong answers a Ping.
	Pong
	// Quit says that no more messages will come in Context: Blame.
	Quit
	// Goodbye says that no more messages will come at all.
	Goodbye
)

// A Mode says how the bytes of an announced message can travel.
type Mode uint16

// The modes.
const (
	Copy  Mode = iota // as fragments, through the link's own buffers
	Reach             // straight between the two programs' buffers

)

// An ID names a transfer to the end that chose it.
type ID uint32

// ControlSize is the size of a Control, which with its header fills a cache line.
const ControlSize = 56

// A Control is the part of a record that is neither payload nor header. It
// travels as it lies in memory, so its fields leave no gaps.
type Control struct {
	Kind    Kind
	Mode    Mode
	Context Context
	Tag     int32
	Send    ID
	Piece   ID
	Key     verbs.Key
	Addr    uint64
	Offset  int
	Length  int
	Serial  uint64
}

// Remote is the place that Key and Addr name.
func (c *Control) Remote() verbs.Remote { return verbs.Remote{Addr: c.Addr, Key: c.Key} }

// SetRemote sets Key and Addr.
func (c *Control) SetRemote(at verbs.Remote) { c.Addr, c.Key = at.Addr, at.Key }

// NoBlame is the Blame when no rank has ended.
const NoBlame = -1

// Blame is the rank whose end is the reason for a Refuse or a Quit. It travels as the Offset.
func (c *Control) Blame() int { return c.Offset }

// SetBlame sets the Blame.
func (c *Control) SetBlame(rank int) { c.Offset = rank }
