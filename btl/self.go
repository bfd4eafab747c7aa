package btl

// selfCopyUnlocked is the size from which a rank copies a message to itself without its lock.
const selfCopyUnlocked = 64 << 10

// sendToSelf carries out a send that needs no link.
func (e *engine) sendToSelf(send *request) {
	if receive := e.posted.Take(send.envelope); receive != nil {
		send.startTransfer(send.peer, moving)
		e.copyToSelf(send, receive)
		return
	}
	if cost := footprint(send.size); send.size <= eagerLimit(e.settings.EagerLimit) && cost <= e.selfLoan {
		e.selfLoan -= cost
		e.keep(e.newMessage(nil, send.envelope, send.buf))
		send.end(nil)
		return
	}
	m := e.newMessage(nil, send.envelope, nil)
	m.announced, m.size, m.send, send.message = true, send.size, send, m
	send.startTransfer(send.peer, announced)
	e.keep(m)
}

// copyToSelf completes a send, which is a transfer already, and the receive that it matched.
func (e *engine) copyToSelf(send, receive *request) {
	send.stage = moving
	receive.bind(send.envelope, send.size)
	receive.startTransfer(send.peer, moving)
	if len(receive.buf) < selfCopyUnlocked {
		copy(receive.buf, send.buf)
	} else {
		e.mu.Unlock()
		copy(receive.buf, send.buf)
		e.mu.Lock()
		e.stir()
	}
	send.endTransfer(nil)
	receive.endTransfer(nil)
}

// eagerLimit turns the setting into the longest eager message. At 0 there is none, not even an empty one.
func eagerLimit(setting int) int {
	if setting == 0 {
		return -1
	}
	return setting
}
