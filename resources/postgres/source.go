package postgres

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picket-ha/picket/resources/postgres/internal/wal"
)

// sourcePatience bounds one attempt to connect to the primary, or to question it.
const sourcePatience = 3 * time.Second

// source is a connection to the primary.
type source struct {
	session
	node  string
	hosts []string // its addresses, the one that answered first

	lineage      string
	major        int
	end          wal.Position
	checkpointed bool   // its control file names its current timeline
	oldest       string // the name of its oldest segment
}

// dial connects to a node over the first link that works.
func (d *driver) dial(ctx context.Context, node string) (source, error) {
	password, err := d.password()
	if err == nil {
		err = d.writePassfile(password)
	}
	if err != nil {
		return source{}, err
	}
	hosts := d.addresses(node)
	if len(hosts) == 0 {
		return source{}, fmt.Errorf("node %s has no address", node)
	}
	for i, host := range hosts {
		attempt, cancel := context.WithTimeout(ctx, sourcePatience)
		s, failed := d.connect(attempt, host, replicationRole, password, nil)
		cancel()
		if failed == nil {
			return source{session: s, node: node, hosts: slices.Concat(hosts[i:], hosts[:i])}, nil
		}
		err = errors.Join(err, failed)
	}
	return source{}, fmt.Errorf("connect to the primary on %s: %w", node, err)
}

func (s *source) describe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	r, err := only(s.query(ctx, `SELECT `+systemID+`, current_setting('server_version_num')::int / 10000,
			`+currentTimeline+`, pg_current_wal_flush_lsn(), timeline_id,
			(SELECT name FROM pg_ls_dir('pg_wal', false, false) name WHERE name ~ '^[0-9A-F]{24}$' ORDER BY substr(name, 9) COLLATE "C" LIMIT 1)
		FROM pg_control_checkpoint()`))
	if err != nil {
		return fmt.Errorf("question the primary on %s: %w", s.node, err)
	}
	s.lineage, s.major, s.end = r[0], r.int(1), wal.Position{Timeline: uint32(r.int(2)), LSN: r.lsn(3)}
	s.checkpointed, s.oldest = r.int(4) == r.int(2), r[5]
	return nil
}

// readWAL returns part of a file in the primary's pg_wal, or nothing if it is gone.
func (s source) readWAL(ctx context.Context, name string, offset, length int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	r, err := only(s.query(ctx, "SELECT encode(pg_read_binary_file($1, $2::bigint, $3::bigint, true), 'hex')",
		"pg_wal/"+name, strconv.FormatInt(offset, 10), strconv.FormatInt(length, 10)))
	if err != nil {
		return nil, fmt.Errorf("read %s on %s: %w", name, s.node, err)
	}
	return hex.DecodeString(r[0])
}

// conninfo is how PostgreSQL's programs reach the primary. They give up a dead
// link a little after the cluster would, and go on to the next.
func (d *driver) conninfo(s source, application string) string {
	return fmt.Sprintf("host=%s port=%d user=%s passfile=%s application_name=%s keepalives_idle=1 keepalives_interval=1 keepalives_count=127 tcp_user_timeout=%d",
		quote(strings.Join(s.hosts, ",")), d.port, replicationRole, quote(d.passfile()), quote(application),
		(d.host.Tolerance() + 2*time.Second).Milliseconds())
}

// kinship is how a copy's WAL relates to the primary's.
type kinship struct {
	fork       wal.LSN // the copy's WAL after this is not the primary's
	diverged   bool
	rewindable bool
	stranded   bool // the primary no longer has the WAL from the fork on
}

func (d *driver) compare(ctx context.Context, h holding, s source) (kinship, error) {
	const longestHistory = 1 << 24
	ours, err := h.wal.History(h.end.Timeline)
	if err != nil {
		return kinship{}, err
	}
	content, err := s.readWAL(ctx, wal.HistoryName(s.end.Timeline), 0, longestHistory)
	if err != nil {
		return kinship{}, err
	}
	theirs, err := wal.ParseHistory(s.end.Timeline, string(content))
	if err != nil {
		return kinship{}, err
	}
	fork, begin := wal.Fork(ours, h.end.LSN, theirs, s.end.LSN)
	oldest, _ := h.wal.SegmentStart(s.oldest)
	k := kinship{fork: fork, diverged: fork < h.end.LSN, stranded: fork < oldest.LSN}
	k.rewindable = k.diverged && !k.stranded && h.end.Timeline != s.end.Timeline
	if fork == 0 {
		return k, nil
	}

	// Two nodes promoted from the same point, neither knowing of the other, take
	// the same timeline number. Only the WAL itself tells them apart.
	page := (fork - 1) / h.wal.PageSize * h.wal.PageSize
	name, offset := h.wal.Locate(theirs, page)
	theirPage, err := s.readWAL(ctx, name, offset, int64(fork-page))
	if err != nil || len(theirPage) == 0 {
		return k, err
	}
	name, offset = h.wal.Locate(ours, page)
	file, err := os.Open(filepath.Join(h.wal.Path, name))
	if err != nil {
		return k, ignoreMissing(err)
	}
	defer file.Close()
	ourPage := make([]byte, len(theirPage))
	if _, err := file.ReadAt(ourPage, offset); err != nil {
		return k, err
	}
	if h.consistent && !bytes.Equal(ourPage, theirPage) {
		return kinship{fork: begin, diverged: true}, nil
	}
	return k, nil
}
