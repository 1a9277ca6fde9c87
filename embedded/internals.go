package embedded

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/nats-io/nats-server/v2/server"
)

// This file alone reaches into nats-server. The server has a mode in which a file store syncs all but its appends,
// which it uses for replicated streams, and no public switch for it. Nor has it one for the wait that rejoin.go ends.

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

// streamList points into an account's list of streams.
type streamList struct {
	// mu guards byName.
	mu        *sync.RWMutex
	byName    reflect.Value
	beingMade *sync.Map
}

// findStreams returns nil if the account has no JetStream.
func findStreams(account *server.Account) (*streamList, error) {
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

	list := &streamList{
		mu:        field[sync.RWMutex](&find, jetStream, "mu"),
		byName:    find.ofKind(jetStream, "streams", reflect.Map),
		beingMade: field[sync.Map](&find, jetStream, "inflight"),
	}
	if find.err != nil {
		return nil, find.err
	}
	if list.byName.Type().Key() != reflect.TypeFor[string]() {
		return nil, fmt.Errorf("the server keeps its streams in a %s", list.byName.Type())
	}
	return list, nil
}

func (l *streamList) names() (names []string) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, key := range l.byName.MapKeys() {
		names = append(names, key.String())
	}
	return names
}

// findFileStore returns nil if the account has no such stream, or if it is not one whose sync can be shared.
func findFileStore(account *server.Account, name string) (*fileStore, error) {
	streams, err := findStreams(account)
	if streams == nil {
		return nil, err
	}
	store, err := streams.fileStore(name)
	if store == nil {
		return nil, err
	}
	store.mu.RLock()
	defer store.mu.RUnlock()
	if !store.canShareSync() {
		return nil, nil
	}
	return store, nil
}

// fileStore returns nil if there is no such stream, or if it keeps no files.
func (l *streamList) fileStore(name string) (*fileStore, error) {
	// The server announces a new stream before it lists it.
	making, _ := l.beingMade.Load(name)
	if made, ok := making.(*sync.WaitGroup); ok {
		made.Wait()
	}
	l.mu.RLock()
	found := l.byName.MapIndex(reflect.ValueOf(name))
	l.mu.RUnlock()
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

// shrinkOwnBlocks is for a node of a cluster, which is not told when it gets a copy of a stream.
func shrinkOwnBlocks(account *server.Account) error {
	streams, err := findStreams(account)
	if streams == nil {
		return err
	}
	for _, name := range streams.names() {
		if !isOwnStream(name) {
			continue
		}
		store, err := streams.fileStore(name)
		if err != nil {
			return err
		}
		if store != nil {
			store.shrinkBlocks()
		}
	}
	return nil
}

// findRaftGroups returns the Raft groups of which a clustered server is a member, by name.
func findRaftGroups(srv *server.Server) (map[string]server.RaftNode, error) {
	var find fieldFinder
	lock := field[sync.RWMutex](&find, reflect.ValueOf(srv), "rnMu")
	groups := field[map[string]server.RaftNode](&find, reflect.ValueOf(srv), "raftNodes")
	if find.err != nil {
		return nil, find.err
	}
	lock.RLock()
	defer lock.RUnlock()
	return maps.Clone(*groups), nil
}

// expireCatchUp has a follower that is catching up take that for stalled, unless it moves on first. The follower
// then asks its leader again. It reports whether there was a catch-up.
func expireCatchUp(group server.RaftNode) (bool, error) {
	var find fieldFinder
	lock := field[sync.RWMutex](&find, reflect.ValueOf(group), "RWMutex")
	catchUp := find.ofKind(reflect.ValueOf(group), "catchup", reflect.Pointer)
	if find.err != nil {
		return false, find.err
	}
	lock.Lock()
	defer lock.Unlock()
	if catchUp.IsNil() {
		return false, nil
	}
	lastActive := field[time.Time](&find, catchUp, "active")
	if find.err != nil {
		return false, find.err
	}
	*lastActive = time.Time{}
	return true, nil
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
