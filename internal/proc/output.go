package proc

import (
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// capture copies from a pipe that a program's descendants may hold for ever.
type capture struct {
	r, w   *os.File
	to     io.Writer
	copied chan struct{}
}

func newCapture(to io.Writer) (*capture, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c := &capture{r: r, w: w, to: to, copied: make(chan struct{})}
	go func() {
		defer close(c.copied)
		_, _ = io.Copy(to, r)
	}()
	return c, nil
}

// finish takes what has been written so far. Later output is read and dropped,
// so that a program left in the background does not die of SIGPIPE.
func (c *capture) finish() {
	c.w.Close()
	_ = c.r.SetReadDeadline(time.Now())
	<-c.copied
	_ = c.r.SetReadDeadline(time.Time{})
	var waiting int
	if conn, err := c.r.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	_, _ = io.CopyN(c.to, c.r, int64(waiting))
	go func() {
		defer c.r.Close()
		_, _ = io.Copy(io.Discard, c.r)
	}()
}

// head keeps the first bytes written to it.
type head struct {
	limit int
	data  []byte
}

func (h *head) Write(p []byte) (int, error) {
	n := min(len(p), h.limit-len(h.data))
	h.data = append(h.data, p[:n]...)
	return len(p), nil
}

// tail keeps the last bytes written to it.
type tail struct {
	limit int
	data  []byte
	tee   io.Writer
}

func (t *tail) Write(p []byte) (int, error) {
	if t.tee != nil {
		_, _ = t.tee.Write(p)
	}
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-t.limit):]
	return len(p), nil
}
