package lab

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// tap opens a socket that receives and sends a link's frames.
func (f *fabric) tap(link netlink.Link) (*os.File, error) {
	fd, err := f.socket(unix.AF_PACKET, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), "tap")
	err = errors.Join(
		// A veth leaves checksums and segmentation undone, and this header says so.
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, burstBuffer),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: nl.Swap16(unix.ETH_P_ALL), Ifindex: link.Attrs().Index}))
	if err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// tapIfUp returns a socket that reads the frames that h sends on n, and writes
// frames to h. It is nil if h is down or not on n.
func (h *Host) tapIfUp(n Network) *os.File {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.boot == nil || h.boot.ports[n] == nil {
		return nil
	}
	tap, err := h.lab.fabric.tap(h.boot.ports[n])
	if err != nil {
		h.lab.Check(fmt.Errorf("tap the cable of %s: %w", h.Name, err))
		return nil
	}
	raw, err := tap.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			h.lab.Check(unix.SetsockoptInt(int(fd), unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1))
		})
	}
	h.lab.Check(err)
	return tap
}

// readFrames hands over a copy of each frame until the tap is closed.
func readFrames(tap *os.File, take func([]byte)) {
	buf := make([]byte, 128<<10)
	for {
		n, err := tap.Read(buf)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		if err == nil {
			take(bytes.Clone(buf[:n]))
		}
	}
}
