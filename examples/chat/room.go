package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

const (
	inboxSize    = 64
	writeTimeout = 5 * time.Second
)

// A room is the members on this replica.
type room struct {
	mu      sync.Mutex
	members map[*member]bool
	joined  int
}

type member struct {
	name  string
	ctx   context.Context
	conn  *websocket.Conn
	inbox chan message // from other members, who must not wait for this one
}

// join adds a member, who gets the room's messages until ctx ends.
func (r *room) join(ctx context.Context, conn *websocket.Conn) *member {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.members == nil {
		r.members = map[*member]bool{}
	}
	r.joined++
	m := &member{name: fmt.Sprint("guest ", r.joined), ctx: ctx, conn: conn, inbox: make(chan message, inboxSize)}
	r.members[m] = true
	m.inbox <- message{Event: "welcome", Text: m.name}
	go m.deliver()
	return m
}

func (r *room) leave(m *member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.members, m)
}

// broadcast skips a member whose inbox is full.
func (r *room) broadcast(out message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for m := range r.members {
		select {
		case m.inbox <- out:
		default:
		}
	}
}

func (r *room) describe() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprintf("In the room: %d.", len(r.members))
}

func (m *member) deliver() {
	for {
		select {
		case out := <-m.inbox:
			m.write(out)
		case <-m.ctx.Done():
			return
		}
	}
}

// write sends a message. A failure closes the connection, which ends its read loop.
func (m *member) write(out message) {
	ctx, cancel := context.WithTimeout(m.ctx, writeTimeout)
	defer cancel()
	_ = wsjson.Write(ctx, m.conn, out)
}
