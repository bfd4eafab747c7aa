package spawn

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/launch/pmi"
)

// A session is the PMI-1 conversation with one rank.
type session struct {
	rank   int
	board  *launch.Board
	joined bool
}

// serve answers requests until the rank says goodbye or the connection ends.
func (s *session) serve(ctx context.Context, conn io.ReadWriter) {
	requests := bufio.NewScanner(conn)
	requests.Buffer(nil, pmi.MaxLine)
	for requests.Scan() {
		request := pmi.Parse(requests.Text())
		_, err := io.WriteString(conn, s.answer(ctx, request).Line())
		if err != nil || request["cmd"] == "finalize" {
			return
		}
	}
}

func (s *session) answer(ctx context.Context, request pmi.Message) pmi.Message {
	switch request["cmd"] {
	case "init":
		if s.joined {
			return pmi.Refusal("response_to_init", fmt.Sprintf("another process has joined as rank %d already", s.rank))
		}
		s.joined = true
		return pmi.Message{"cmd": "response_to_init", "rc": "0", "pmi_version": "1", "pmi_subversion": "1"}
	case "get_maxes":
		return pmi.Message{"cmd": "maxes", "rc": "0", "kvsname_max": "256", "keylen_max": "64", "vallen_max": "1024"}
	case "get_my_kvsname":
		return pmi.Message{"cmd": "my_kvsname", "rc": "0", "kvsname": "gobtl"}
	case "put":
		if !s.board.Put(request["key"], request["value"]) {
			return pmi.Refusal("put_result", "published already")
		}
		return pmi.Message{"cmd": "put_result", "rc": "0"}
	case "get":
		value, ok := s.board.Get(request["key"])
		if !ok {
			return pmi.Refusal("get_result", "not published")
		}
		return pmi.Message{"cmd": "get_result", "rc": "0", "value": value}
	case "barrier_in":
		if err := s.board.Barrier(ctx); err != nil {
			return pmi.Refusal("barrier_out", err.Error())
		}
		return pmi.Message{"cmd": "barrier_out", "rc": "0"}
	case "finalize":
		return pmi.Message{"cmd": "finalize_ack", "rc": "0"}
	}
	return pmi.Refusal("error", fmt.Sprintf("gobtl run does not serve %.64q", request["cmd"]))
}
