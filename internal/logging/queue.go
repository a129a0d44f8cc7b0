package logging

import (
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"
)

const (
	queueBytes    = 1 << 20
	flushPatience = 2 * time.Second
	timeLayout    = "2006-01-02T15:04:05.000Z07:00" // as slog's
)

// queue takes whole lines from slog and never waits for out. Its writer runs
// only while there is something to write.
type queue struct {
	out   io.Writer
	style func(line) string

	mu      sync.Mutex
	lines   []string
	size    int
	dropped int           // lines refused after those in lines
	drained chan struct{} // nil while no writer runs
}

func (q *queue) Write(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	// Once one line is dropped all are, so that the count marks a single gap.
	if q.dropped > 0 || q.size+len(p) > queueBytes {
		q.dropped++
	} else {
		q.lines, q.size = append(q.lines, string(p)), q.size+len(p)
	}
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
	return len(p), nil
}

func (q *queue) drain() {
	for {
		lines, dropped := q.take()
		if len(lines) == 0 && dropped == 0 {
			return
		}
		for _, text := range lines {
			q.print(parseLine(text))
		}
		if dropped > 0 {
			q.print(line{
				time: time.Now().Format(timeLayout), level: slog.LevelWarn,
				message: "log lines were dropped because the output did not keep up",
				attrs:   fmt.Sprintf(" dropped=%d\n", dropped),
			})
		}
	}
}

// take empties the queue, and retires the writer if it was empty already.
func (q *queue) take() (lines []string, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines, dropped = q.lines, q.dropped
	q.lines, q.size, q.dropped = nil, 0, 0
	if len(lines) == 0 && dropped == 0 {
		close(q.drained)
		q.drained = nil
	}
	return lines, dropped
}

func (q *queue) print(l line) {
	_, _ = io.WriteString(q.out, q.style(l)) // there is nowhere to report a failure
}

func (q *queue) flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(flushPatience):
	}
}
