package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime/debug"
	"slices"

	"github.com/fxamacker/cbor/v2"
	bolt "go.etcd.io/bbolt"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/picket-ha/picket/quorum/lease"
	"github.com/picket-ha/picket/quorum/ledger"
)

// The file has three buckets: named records, entries by big-endian index, and the
// snapshot, which is apart so that small writes do not copy its pages. A
// value is a CRC-32C of key and body, then the body: protobuf for Raft's types,
// CBOR for the rest.
var (
	metaBucket, logBucket, snapshotBucket = []byte("meta"), []byte("log"), []byte("snapshot")

	keyFormat, keyName, keyID     = []byte("format"), []byte("name"), []byte("id")
	keyRetired, keyMarks          = []byte("retired"), []byte("marks")
	keySnapshot, keyHard, keyLast = []byte("snapshot"), []byte("hard-state"), []byte("last-index")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type newerFormat int

func (n newerFormat) Error() string {
	return fmt.Sprintf("it has format %d, written by a newer Picket than this one, which reads format %d; it was left untouched: install the newer Picket again", int(n), Format)
}

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, body)
}

func put(b *bolt.Bucket, key []byte, value any) (err error) {
	var body []byte
	if msg, ok := value.(proto.Message); ok {
		body, err = proto.Marshal(msg)
	} else {
		body, err = cbor.Marshal(value)
	}
	if err != nil {
		return err
	}
	return b.Put(key, append(binary.BigEndian.AppendUint32(nil, checksum(key, body)), body...))
}

func intact(key, record []byte) bool {
	return len(record) >= crc32.Size && binary.BigEndian.Uint32(record) == checksum(key, record[crc32.Size:])
}

func parse(key, record []byte, into any) error {
	if !intact(key, record) {
		return fmt.Errorf("record %q is missing or fails its checksum", key)
	}
	if msg, ok := into.(proto.Message); ok {
		return proto.Unmarshal(record[crc32.Size:], msg)
	}
	return cbor.Unmarshal(record[crc32.Size:], into)
}

// initialize writes every record, so that a missing one always means damage.
func initialize(tx *bolt.Tx, name string, id ledger.ID) error {
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	snapshots, err := tx.CreateBucket(snapshotBucket)
	if err != nil {
		return err
	}
	_, err = tx.CreateBucket(logBucket)
	return errors.Join(err,
		put(meta, keyFormat, Format), put(meta, keyName, name), put(meta, keyID, id),
		put(meta, keyRetired, ""), put(meta, keyMarks, lease.Marks{}),
		put(meta, keyHard, &pb.HardState{}), put(meta, keyLast, 0),
		put(snapshots, keySnapshot, &pb.Snapshot{}))
}

func apply(tx *bolt.Tx, w Write) error {
	meta, log := tx.Bucket(metaBucket), tx.Bucket(logBucket)
	var errs []error
	if w.Retired != "" {
		errs = append(errs, put(meta, keyRetired, w.Retired))
	}
	if w.Marks != nil {
		errs = append(errs, put(meta, keyMarks, w.Marks))
	}
	if w.HardState != nil {
		errs = append(errs, put(meta, keyHard, w.HardState))
	}
	if w.Snapshot != nil {
		errs = append(errs, put(tx.Bucket(snapshotBucket), keySnapshot, w.Snapshot))
	}
	if w.Snapshot == nil && len(w.Entries) == 0 {
		return errors.Join(errs...)
	}

	var dropped [][]byte
	c := log.Cursor()
	key, _ := c.First()
	if w.Snapshot == nil {
		key, _ = c.Seek(entryKey(w.Entries[0].GetIndex()))
	}
	for ; key != nil; key, _ = c.Next() {
		if w.drops(binary.BigEndian.Uint64(key)) {
			dropped = append(dropped, slices.Clone(key))
		}
	}
	for _, key := range dropped {
		errs = append(errs, log.Delete(key))
	}
	for _, e := range w.Entries {
		errs = append(errs, put(log, entryKey(e.GetIndex()), e))
	}
	if n := len(w.Entries); n > 0 {
		errs = append(errs, put(meta, keyLast, w.Entries[n-1].GetIndex()))
	} else if w.Replace {
		errs = append(errs, put(meta, keyLast, w.Snapshot.GetMetadata().GetIndex()))
	}
	return errors.Join(errs...)
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64(nil, index) }

func load(path string) (saved Saved, err error) {
	// bbolt trusts its pages: damage shows as a panic, or a fault in its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("its pages make no sense (%v)", p)
		}
	}()
	if info, err := os.Stat(path); err != nil {
		return Saved{}, err
	} else if info.Size() == 0 {
		return Saved{}, errors.New("it is empty")
	}
	db, err := open(path, true)
	if err != nil {
		return Saved{}, err
	}
	defer db.Close()
	err = db.View(func(tx *bolt.Tx) error {
		if err := read(tx, &saved); err != nil {
			return err
		}
		return checkPages(tx)
	})
	return saved, err
}

// checkPages finds damage beside the records that read asks for. Opening for
// writing visits every page on a goroutine of bbolt's, where a fault is fatal.
func checkPages(tx *bolt.Tx) error {
	err := tx.ForEach(func(_ []byte, b *bolt.Bucket) error {
		if b == nil {
			return errors.New("it has a stray record")
		}
		return b.ForEach(func(key, record []byte) error {
			if !intact(key, record) {
				return errors.New("a record fails its checksum")
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	// The check keeps a note for every page that a header claims.
	if s := tx.Cursor().Bucket().Stats(); int64(s.LeafAlloc)+int64(s.BranchAlloc) > tx.Size() {
		return errors.New("its pages are larger than the file")
	}
	for problem := range tx.Check() {
		err = cmp.Or(err, problem)
	}
	return err
}

func read(tx *bolt.Tx, s *Saved) error {
	meta, log, snapshots := tx.Bucket(metaBucket), tx.Bucket(logBucket), tx.Bucket(snapshotBucket)
	if meta == nil {
		return errors.New("it is not a Picket ledger")
	}
	get := func(key []byte, into any) error { return parse(key, meta.Get(key), into) }
	var format int
	if err := get(keyFormat, &format); err != nil {
		return err
	} else if format > Format {
		return newerFormat(format)
	} else if log == nil || snapshots == nil {
		return errors.New("its log is missing")
	}

	var last uint64
	s.Snapshot, s.HardState = new(pb.Snapshot), new(pb.HardState)
	err := errors.Join(get(keyName, &s.Name), get(keyID, &s.ID), get(keyRetired, &s.Retired), get(keyMarks, &s.Marks),
		get(keyHard, s.HardState), get(keyLast, &last), parse(keySnapshot, snapshots.Get(keySnapshot), s.Snapshot))
	if err != nil {
		return err
	}
	index := s.Snapshot.GetMetadata().GetIndex()
	if index == 0 {
		s.Snapshot = nil
	}
	err = log.ForEach(func(key, record []byte) error {
		e := new(pb.Entry)
		// A damaged key can claim to be gigabytes long, and parse would quote it.
		if index++; !bytes.Equal(key, entryKey(index)) || parse(key, record, e) != nil || e.GetIndex() != index {
			return fmt.Errorf("entry %d is missing or fails its checksum", index)
		}
		s.Entries = append(s.Entries, e)
		return nil
	})
	if err == nil && index < last {
		return fmt.Errorf("its log ends at entry %d, not at %d", index, last)
	}
	return err
}
