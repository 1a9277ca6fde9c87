package embedded

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/nats-io/nats-server/v2/server"
)

// This file alone reaches into nats-server. The server has a mode in which a file store syncs all but its appends,
// which it uses for replicated streams, and no public switch for it.

// studiedVersion is the nats-server whose file store the shared sync was written for. Before you change it, read what
// has changed in how filestore.go writes, syncs and removes blocks, and run the test of power cuts.
const studiedVersion = "2.15.3"

// checkServer says why this server cannot have a shared sync, if it cannot.
func checkServer(version string) error {
	switch {
	case version != studiedVersion:
		return fmt.Errorf("it needs nats-server %s, and this program has %s", studiedVersion, version)
	case runtime.GOOS == "windows":
		return errors.New("on Windows, the server could not replace a file that is open to be synced")
	}
	return nil
}

// fileStore points into one stream's store.
type fileStore struct {
	// mu is held by the server for each write, and guards the rest.
	mu     *sync.RWMutex
	config *server.FileStoreConfig
	stream *server.FileStreamInfo
	state  *server.StreamState
	// newestBlock holds a pointer, which is only compared.
	newestBlock             reflect.Value
	closed                  *atomic.Bool
	syncAlways, syncOnFlush *atomic.Bool
}

// findFileStore returns nil if the account has no such stream, or if it is not one whose sync can be shared.
func findFileStore(account *server.Account, name string) (*fileStore, error) {
	var find fieldFinder
	accountValue := reflect.ValueOf(account)
	accountLock := field[sync.RWMutex](&find, accountValue, "mu")
	jetStream := find.ofKind(accountValue, "js", reflect.Pointer)
	if find.err != nil {
		return nil, find.err
	}
	accountLock.RLock()
	jetStream = reflect.ValueOf(jetStream.Interface())
	accountLock.RUnlock()
	if jetStream.IsNil() {
		return nil, nil
	}

	streamsLock := field[sync.RWMutex](&find, jetStream, "mu")
	streams := find.ofKind(jetStream, "streams", reflect.Map)
	beingMade := field[sync.Map](&find, jetStream, "inflight")
	if find.err != nil {
		return nil, find.err
	}
	if streams.Type().Key() != reflect.TypeFor[string]() {
		return nil, fmt.Errorf("the server keeps its streams in a %s", streams.Type())
	}
	// The server announces a new stream before it lists it.
	making, _ := beingMade.Load(name)
	if made, ok := making.(*sync.WaitGroup); ok {
		made.Wait()
	}
	streamsLock.RLock()
	found := streams.MapIndex(reflect.ValueOf(name))
	streamsLock.RUnlock()
	if !found.IsValid() {
		return nil, nil
	}

	stream, ok := found.Interface().(interface{ Store() server.StreamStore })
	if !ok {
		return nil, fmt.Errorf("the server's %s has no method Store", found.Type())
	}
	store := stream.Store()
	if store == nil || store.Type() != server.FileStorage {
		return nil, nil
	}
	return openFileStore(reflect.ValueOf(store))
}

func openFileStore(store reflect.Value) (*fileStore, error) {
	var find fieldFinder
	opened := &fileStore{
		mu:          field[sync.RWMutex](&find, store, "mu"),
		config:      field[server.FileStoreConfig](&find, store, "fcfg"),
		stream:      field[server.FileStreamInfo](&find, store, "cfg"),
		state:       field[server.StreamState](&find, store, "state"),
		newestBlock: find.ofKind(store, "lmb", reflect.Pointer),
		closed:      field[atomic.Bool](&find, store, "closed"),
		syncAlways:  field[atomic.Bool](&find, store, "syncAlways"),
		syncOnFlush: field[atomic.Bool](&find, store, "syncOnFlush"),
	}
	if find.err != nil {
		return nil, find.err
	}
	opened.mu.RLock()
	defer opened.mu.RUnlock()
	if !opened.canShareSync() {
		return nil, nil
	}
	return opened, nil
}

// canShareSync needs the lock.
func (s *fileStore) canShareSync() bool {
	return s.config.SyncAlways && canShareSync(&s.stream.StreamConfig)
}

// storeMark changes with every write to a store's blocks.
type storeMark struct {
	// last is the last sequence, and removed is how many of the sequences up to it have no message.
	last, removed uint64
	newestBlock   unsafe.Pointer
	closed        bool
}

// mark needs the lock.
func (s *fileStore) mark() storeMark {
	return storeMark{
		last:        s.state.LastSeq,
		removed:     s.state.LastSeq - s.state.Msgs,
		newestBlock: s.newestBlock.UnsafePointer(),
		closed:      s.closed.Load(),
	}
}

// stopSyncingAppends needs the lock, under which the server switches back.
func (s *fileStore) stopSyncingAppends() {
	if !s.syncAlways.Load() || !s.canShareSync() {
		return
	}
	// In this order, there is no moment at which the server would leave its metadata unsynced.
	s.syncOnFlush.Store(true)
	s.syncAlways.Store(false)
}

// blockBytes replaces the server's 8 MiB. It reads, caches and rewrites whole blocks, so smaller ones take less
// memory for each reader, and less time for a read of an idle key or for an erase.
const blockBytes = 1 << 20

// shrinkBlocks changes only when the server begins a new block. Nothing that is stored depends on the size.
func (s *fileStore) shrinkBlocks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config.BlockSize = min(s.config.BlockSize, blockBytes)
}

// fieldFinder gives access to fields that are not exported. It keeps the first error.
type fieldFinder struct{ err error }

func (f *fieldFinder) ofKind(pointer reflect.Value, name string, kind reflect.Kind) reflect.Value {
	if f.err != nil {
		return reflect.Value{}
	}
	var found reflect.Value
	if pointer.Kind() == reflect.Pointer && pointer.Elem().Kind() == reflect.Struct {
		found = pointer.Elem().FieldByName(name)
	}
	if found.Kind() != kind {
		f.err = fmt.Errorf("the server's %s has no %s named %s", pointer.Type(), kind, name)
		return reflect.Value{}
	}
	return reflect.NewAt(found.Type(), found.Addr().UnsafePointer()).Elem()
}

func field[T any](f *fieldFinder, pointer reflect.Value, name string) *T {
	found := f.ofKind(pointer, name, reflect.TypeFor[T]().Kind())
	if f.err != nil {
		return nil
	}
	typed, ok := reflect.TypeAssert[*T](found.Addr())
	if !ok {
		f.err = fmt.Errorf("the field %s of the server's %s is a %s", name, pointer.Type(), found.Type())
	}
	return typed
}
