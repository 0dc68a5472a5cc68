package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"
)

// A list returns other objects along with the wanted ones, and there may be thousands of those.
// So it is cut short once it costs about as much as reading each wanted object would.
const (
	listedPerWanted       = 8
	skippedBytesPerWanted = 64 << 10
	// A list that was cut short or forbidden is not tried again for shortListTTL, unless more objects are wanted.
	shortListTTL  = 10 * time.Minute
	maxShortLists = 256
)

// Search is one list that stands in for the reads of several objects of a kind.
type Search struct {
	Kind Kind
	// Namespace is empty for all namespaces, and Labels for all objects.
	Namespace, Labels string
	// OnlyNames asks only which of the objects exist.
	OnlyNames bool
	Wanted    map[types.NamespacedName]bool
}

// Found is what a Search has shown.
type Found struct {
	// Objects holds the wanted ones that were listed, which may lack apiVersion and kind. With OnlyNames, each is nil.
	Objects map[types.NamespacedName]*unstructured.Unstructured
	// Complete means that no other wanted object matches.
	Complete bool
}

type listKey struct {
	resource                schema.GroupVersionResource
	namespace, labels, user string
}

// shortList notes a list that fell short for a number of wanted objects.
type shortList struct {
	wanted int
	at     time.Time
}

// Search makes at most one request. It has no error: an object that it does not
// account for must be read by itself, and that read meets any fault that matters.
func (c *Client) Search(ctx context.Context, s Search) Found {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	key := listKey{s.Kind.Resource, s.Namespace, s.Labels, caller.User}
	if last, ok := c.shortLists.Get(key); ok && len(s.Wanted) <= last.wanted && time.Since(last.at) < shortListTTL {
		return Found{}
	}
	found, err := c.search(ctx, s)
	switch {
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err):
		c.shortLists.Put(key, shortList{wanted: math.MaxInt, at: time.Now()}, 1)
	case err == nil && !found.Complete && len(found.Objects) < len(s.Wanted):
		c.shortLists.Put(key, shortList{wanted: len(s.Wanted), at: time.Now()}, 1)
	}
	return found
}

func (c *Client) search(ctx context.Context, s Search) (Found, error) {
	accept := jsonType
	if s.OnlyNames {
		accept = jsonType + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," + jsonType
	}
	request := c.discovery.RESTClient().Get().AbsPath(pathOf(s.Kind.Resource.GroupVersion())).
		NamespaceIfScoped(s.Namespace, s.Namespace != "").Resource(s.Kind.Resource.Resource).
		SetHeader("Accept", accept).Param("limit", strconv.Itoa(listedPerWanted*len(s.Wanted)))
	if s.Labels != "" {
		request = request.Param("labelSelector", s.Labels)
	}
	body, err := request.Stream(ctx)
	if err != nil {
		return Found{}, err
	}
	defer func() { _ = body.Close() }()
	return s.readList(body)
}

var (
	errTooManyOthers = errors.New("the list holds too much besides the wanted objects")
	errNoList        = errors.New("the cluster's reply is not a list")
)

// readList decodes one item at a time, so that objects which are not wanted take no memory.
func (s Search) readList(body io.Reader) (Found, error) {
	found := Found{Objects: map[types.NamespacedName]*unstructured.Unstructured{}}
	list := kjson.NewDecoderCaseSensitivePreserveInts(body)
	if err := expectToken(list, "{"); err != nil {
		return Found{}, err
	}
	var position metav1.ListMeta
	hasItems := false
	for list.More() {
		field, err := list.Token()
		switch {
		case err != nil:
		case field == "items":
			hasItems = true
			err = s.readItems(list, found)
		case field == "metadata":
			err = list.Decode(&position)
		default:
			err = list.Decode(new(any))
		}
		if errors.Is(err, errTooManyOthers) {
			return found, nil
		}
		if err != nil {
			return Found{}, err
		}
	}
	if err := expectToken(list, "}"); err != nil {
		return Found{}, err
	}
	_, _ = list.Token() // reads to the end, so that the connection can be used again
	found.Complete = hasItems && position.Continue == ""
	return found, nil
}

func (s Search) readItems(list kjson.Decoder, into Found) error {
	switch token, err := list.Token(); {
	case err != nil || token == nil: // an empty list may be null
		return err
	case fmt.Sprint(token) != "[":
		return errNoList
	}
	for spare := int64(skippedBytesPerWanted * len(s.Wanted)); list.More(); {
		start := list.InputOffset()
		name, object, err := s.readItem(list)
		if err != nil {
			return err
		}
		if s.Wanted[name] {
			into.Objects[name] = object
			continue
		}
		if spare -= list.InputOffset() - start; spare < 0 {
			return errTooManyOthers
		}
	}
	return expectToken(list, "]")
}

func (s Search) readItem(list kjson.Decoder) (types.NamespacedName, *unstructured.Unstructured, error) {
	if s.OnlyNames {
		var item struct {
			Metadata struct {
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
			} `json:"metadata"`
		}
		err := list.Decode(&item)
		return types.NamespacedName(item.Metadata), nil, err
	}
	object := &unstructured.Unstructured{}
	err := list.Decode(&object.Object)
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}, object, err
}

// expectToken reads a bracket or a brace.
func expectToken(list kjson.Decoder, want string) error {
	token, err := list.Token()
	if err == nil && fmt.Sprint(token) != want {
		return errNoList
	}
	return err
}
