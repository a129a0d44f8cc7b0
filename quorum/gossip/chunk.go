package gossip

import (
	"encoding/binary"
	"iter"
	"slices"
	"sync"
	"time"
)

const (
	// chunkSize keeps a message under memberlist's limit of 20 MiB, and small
	// enough for a slow link to carry within streamTimeout.
	chunkSize = 256 << 10
	// maxPartial bounds the senders whose payloads may be incomplete at once.
	maxPartial     = 64
	partialTimeout = time.Minute
)

// chunkHeader starts each message. The sender's name and the data follow.
type chunkHeader struct {
	ID            uint64
	Total, Offset uint32
	NameSize      uint8
}

// chunks cuts a payload into messages.
func chunks(sender string, id uint64, payload []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		header := chunkHeader{ID: id, Total: uint32(len(payload)), NameSize: uint8(len(sender))}
		for data := range slices.Chunk(payload, chunkSize) {
			message, _ := binary.Append(nil, binary.BigEndian, header) // which fails only for a type of no fixed size
			if !yield(append(append(message, sender...), data...)) {
				return
			}
			header.Offset += uint32(len(data))
		}
	}
}

// inbox puts payloads together again. Each sender sends one at a time, in order.
type inbox struct {
	mu      sync.Mutex
	partial map[string]*partial
}

type partial struct {
	id      uint64
	size    int
	pieces  [][]byte
	touched time.Time
}

// add takes a message and returns the payload that it completes, if any.
func (in *inbox) add(message []byte) ([]byte, bool) {
	var header chunkHeader
	size, err := binary.Decode(message, binary.BigEndian, &header)
	if err != nil || len(message) <= size+int(header.NameSize) || header.Total > maxPayload {
		return nil, false
	}
	sender, data := string(message[size:][:header.NameSize]), message[size+int(header.NameSize):]

	in.mu.Lock()
	defer in.mu.Unlock()
	p := in.partial[sender]
	if header.Offset == 0 && (p == nil || p.id != header.ID) {
		delete(in.partial, sender)
		p = &partial{id: header.ID}
	}
	// A chunk comes twice when its receipt is lost.
	if p == nil || p.id != header.ID || uint32(p.size) != header.Offset || p.size+len(data) > int(header.Total) {
		return nil, false
	}
	p.pieces, p.size, p.touched = append(p.pieces, slices.Clone(data)), p.size+len(data), time.Now()
	if p.size == int(header.Total) {
		delete(in.partial, sender)
		return slices.Concat(p.pieces...), true
	}
	if in.partial == nil {
		in.partial = map[string]*partial{}
	}
	if len(in.partial) < maxPartial {
		in.partial[sender] = p
	}
	return nil, false
}

// expire frees what senders have given up.
func (in *inbox) expire() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for sender, p := range in.partial {
		if time.Since(p.touched) > partialTimeout {
			delete(in.partial, sender)
		}
	}
}
