package reach

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// The handshake is four cards, of one layout that no version may change:
//
//	dialler   hello     its nonce; the proof tells a rank from a stray early
//	listener  challenge its nonce; the proof covers the dialler's
//	dialler   commit    on the one connection that it keeps; the proof covers the listener's nonce
//	listener  welcome   so that the dialler knows it was not dropped meanwhile
//
// In place of the challenge a listener may send wrongDoor or full, which have no proof.
type step uint8

const (
	hello step = iota + 1
	challenge
	commit
	welcome
	wrongDoor // the listener is not the one that the dialler wants
	full      // the listener is out of descriptors
)

var magic = [7]byte{'g', 'o', 'b', 't', 'l', '\r', '\n'}

var (
	errNotGobtl = errors.New("something other than gobtl answers")
	errUnproven = errors.New("the other end is not the expected member of this job")
)

// A Secret is what both ends of a connection know.
type Secret [32]byte

// NewSecret returns a random secret.
func NewSecret() (s Secret) {
	rand.Read(s[:])
	return s
}

// A Claim names the dialler and the listener that it wants.
type Claim struct{ From, To uint32 }

// A VersionError reports a proven peer that speaks another wire protocol.
type VersionError struct {
	Claim
	Ours, Theirs uint32
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("the peer speaks version %d of the wire protocol and this rank version %d; build every rank with the same release of gobtl", e.Theirs, e.Ours)
}

type nonce [16]byte

// A card is one message of the handshake, in big-endian order.
type card struct {
	Magic   [7]byte
	Step    step
	Version uint32 // the sender's
	Limit   uint32 // of full: the listener's limit on descriptors
	Claim
	Dialler, Listener nonce
	Proof             [sha256.Size]byte // HMAC of the card with this field zero
}

func (c card) encode() []byte {
	c.Magic = magic
	encoded, _ := binary.Append(nil, binary.BigEndian, &c) // fails only for types of no fixed size
	return encoded
}

// readCard refuses another protocol at its first wrong byte, since it may send no more.
func readCard(r io.Reader) (card, error) {
	var c card
	encoded := make([]byte, binary.Size(c))
	for have := 0; have < len(encoded); {
		n, err := io.ReadAtLeast(r, encoded[have:], 1)
		if err != nil {
			return c, err
		}
		have += n
		if known := min(have, len(magic)); string(encoded[:known]) != string(magic[:known]) {
			return c, errNotGobtl
		}
	}
	_, err := binary.Decode(encoded, binary.BigEndian, &c)
	return c, err
}

func (c card) write(w io.Writer) error {
	_, err := w.Write(c.encode())
	return err
}

// A handshake is one end's view of the exchange of cards.
type handshake struct {
	secret  Secret
	version uint32
	Claim
	dialler, listener nonce
}

func (h *handshake) card(s step, version uint32) card {
	c := card{Magic: magic, Step: s, Version: version, Claim: h.Claim, Dialler: h.dialler, Listener: h.listener}
	mac := hmac.New(sha256.New, h.secret[:])
	mac.Write(c.encode())
	mac.Sum(c.Proof[:0])
	return c
}

func (h *handshake) send(w io.Writer, s step) error { return h.card(s, h.version).write(w) }

// proves reports whether c is step s of this very handshake, in any version.
func (h *handshake) proves(c card, s step) bool {
	return hmac.Equal(c.encode(), h.card(s, c.Version).encode())
}

func (h *handshake) expect(r io.Reader, s step) error {
	c, err := readCard(r)
	if err == nil && !h.proves(c, s) {
		return errUnproven
	}
	return err
}

func (h *handshake) sameVersion(c card) error {
	if c.Version != h.version {
		return &VersionError{h.Claim, h.version, c.Version}
	}
	return nil
}

// greet is the dialler's first half, after which the listener is proven.
func (h *handshake) greet(conn io.ReadWriter) error {
	rand.Read(h.dialler[:])
	// A listener that is full answers without reading, so its card says more than a failed write.
	sent := h.send(conn, hello)
	c, err := readCard(conn)
	if err != nil {
		return errors.Join(sent, err)
	}
	if c.Step == full {
		return fmt.Errorf("%w (%s)", ErrPeerFull, limitAdvice(c.Limit))
	}
	h.listener = c.Listener
	if !h.proves(c, challenge) {
		return errUnproven
	}
	return h.sameVersion(c)
}

// commit is the dialler's second half.
func (h *handshake) commit(conn io.ReadWriter) error {
	if err := h.send(conn, commit); err != nil {
		return err
	}
	return h.expect(conn, welcome)
}

// answer is the listener's first half. The hello may yet be a replay.
func (h *handshake) answer(conn io.ReadWriter, secretFor func(Claim) (Secret, bool)) error {
	c, err := readCard(conn)
	if err != nil {
		return err
	}
	var known bool
	h.Claim, h.dialler = c.Claim, c.Dialler
	if h.secret, known = secretFor(c.Claim); !known || !h.proves(c, hello) {
		return errors.Join(errUnproven, card{Step: wrongDoor}.write(conn))
	}
	rand.Read(h.listener[:])
	if err := h.send(conn, challenge); err != nil {
		return err
	}
	return h.sameVersion(c)
}
