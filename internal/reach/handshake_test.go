package reach

import (
	"bytes"
	"encoding/hex"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// A recording is a peer that says fixed bytes, whatever it is told.
type recording struct {
	io.Reader
	io.Writer
}

func playing(said []byte) recording { return recording{bytes.NewReader(said), io.Discard} }

func sample() *handshake {
	return &handshake{secret: Secret{1}, version: 3, Claim: Claim{4, 5}, dialler: nonce{6}, listener: nonce{7}}
}

func (h *handshake) secretFor(Claim) (Secret, bool) { return h.secret, true }

// Other releases have to read a card in order to report their version.
func TestCardLayoutIsFixed(t *testing.T) {
	encoded := sample().card(challenge, 3).encode()
	require.Len(t, encoded, 88)
	require.Equal(t, "676f62746c0d0a02"+"00000003"+"00000000"+"00000004"+"00000005"+
		"06000000000000000000000000000000"+"07000000000000000000000000000000", hex.EncodeToString(encoded[:56]))
}

func TestEveryByteIsProven(t *testing.T) {
	h := sample()
	encoded := h.card(commit, h.version).encode()
	require.NoError(t, h.expect(playing(encoded), commit))
	require.ErrorIs(t, h.expect(playing(encoded), welcome), errUnproven)
	for i := range encoded {
		changed := slices.Clone(encoded)
		changed[i] ^= 1
		require.Error(t, h.expect(playing(changed), commit), "byte %d changed", i)
		require.Error(t, h.expect(playing(encoded[:i]), commit), "cut at byte %d", i)
	}
}

// Whatever a peer says without seeing a fresh nonce, even a true recording, proves nothing.
func FuzzHandshake(f *testing.F) {
	old := sample()
	greeting := *old
	greeting.listener = nonce{}
	f.Add(slices.Concat(greeting.card(hello, 3).encode(), old.card(commit, 3).encode()))
	f.Add(slices.Concat(old.card(challenge, 3).encode(), old.card(welcome, 3).encode()))
	f.Add(card{Step: full, Limit: 64}.encode())
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, said []byte) {
		if c, err := readCard(playing(said)); err == nil {
			require.True(t, bytes.HasPrefix(said, c.encode()))
		}
		listener, stranger := handshake{version: 3}, playing(said)
		if listener.answer(stranger, old.secretFor) == nil {
			require.Error(t, listener.expect(stranger, commit))
		}
		dialler := greeting
		require.Error(t, dialler.greet(playing(said)))
	})
}
