package store_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/internal/s3test"
	"tarn/store"
)

// TestS3 holds every test that needs the server, which takes seconds to start.
func TestS3(t *testing.T) {
	server := s3test.New(t)
	server.Setenv(t)
	name, err := server.Bucket()
	require.NoError(t, err)
	b := bucket{server, name}

	testStore(t, b.empty)
	for name, test := range map[string]func(*testing.T){
		"the endpoint alone is enough":              b.endpointAloneIsEnough,
		"listings continue over pages":              b.listingsContinueOverPages,
		"a listing in no order is sorted":           b.unorderedListingIsSorted,
		"an error under status 200 is an error":     b.errorUnderStatus200IsRetried,
		"a reply that is no listing is not empty":   b.replyThatIsNoListingIsRetried,
		"connections are kept":                      b.connectionsAreKept,
		"every request survives every fault":        b.everyRequestSurvivesEveryFault,
		"throttling never exhausts the client":      b.throttlingNeverExhaustsTheClient,
		"a lasting fault is transient":              b.lastingFaultIsTransient,
		"a lost reply does not hide a rival":        b.lostReplyDoesNotHideARival,
		"a failed upload is aborted":                b.failedUploadIsAborted,
		"a vanished upload is not taken for done":   b.vanishedUploadIsNotTakenForDone,
		"a store that ignores a header is refused":  b.storeThatIgnoresAHeaderIsRefused,
		"refusals are classed and name their fix":   b.refusalsAreClassed,
		"bad settings are classed and name the fix": b.badSettingsAreClassed,
	} {
		t.Run(name, test)
	}
}

type bucket struct {
	server *s3test.Server
	name   string
}

func (b bucket) empty(t *testing.T) store.Store {
	t.Helper()
	s := open(t, "s3://"+b.name+"/"+rand.Text()+"/my lake/")
	store.Hurry(s, time.Minute)
	return s
}

// interceptor stands between a store and the real server.
type interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// behind returns an empty store whose requests go through intercept.
func (b bucket) behind(t *testing.T, intercept interceptor) store.Store {
	t.Helper()
	target, err := url.Parse(b.server.Endpoint())
	require.NoError(t, err)
	server := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host // It is signed.
			r.Out.Header.Del("Expect")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, server) }))
	t.Cleanup(proxy.Close)
	t.Setenv("AWS_ENDPOINT_URL_S3", proxy.URL)
	return b.empty(t)
}

func refuse(status int, code string) interceptor {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Injected.</Message></Error>", code)
	}
}

func (b bucket) endpointAloneIsEnough(t *testing.T) {
	t.Setenv("AWS_REGION", "")
	t.Setenv("AWS_DEFAULT_REGION", "")
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	t.Setenv("AWS_ENDPOINT_URL", strings.Replace(b.server.Endpoint(), "127.0.0.1", "localhost", 1))
	s := open(t, "s3://"+b.name)
	require.Equal(t, "s3://"+b.name, s.URL(""))
	require.NoError(t, store.Probe(t.Context(), s, "state"))
}

func (b bucket) listingsContinueOverPages(t *testing.T) {
	var requests atomic.Int32
	s := b.behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		requests.Add(1)
		server.ServeHTTP(w, r)
	})
	keys := []string{"t/a.b"}
	for i := range 1001 {
		keys = append(keys, fmt.Sprintf("t/a/%04d", i))
	}
	for _, key := range keys {
		put(t, s, key, "")
	}
	require.Equal(t, keys, list(t, s, "t"))
	require.Equal(t, keys[1:], list(t, s, "t/a"))

	requests.Store(0)
	for range s.List(t.Context(), "t/a") {
		break
	}
	require.EqualValues(t, 1, requests.Load(), "the first key of a flat folder needs only the first page")
}

// A directory bucket lists so, and the first key of a listing is taken for the newest checkpoint.
func (b bucket) unorderedListingIsSorted(t *testing.T) {
	s := b.behind(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		keys, rest := "bc", "<IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>"
		if r.URL.Query().Has("continuation-token") {
			keys, rest = "da", "<IsTruncated>false</IsTruncated>"
		}
		fmt.Fprint(w, "<ListBucketResult>")
		for _, key := range keys {
			fmt.Fprintf(w, "<Contents><Key>%s%c</Key></Contents>", r.URL.Query().Get("prefix"), key)
		}
		fmt.Fprint(w, rest, "</ListBucketResult>")
	})
	require.Equal(t, []string{"t/a", "t/b", "t/c", "t/d"}, list(t, s, "t"))
}

// Taken for an empty folder, it would say that a pipeline has no checkpoint.
func (b bucket) replyThatIsNoListingIsRetried(t *testing.T) {
	bodies := make(chan string, 3)
	s := b.behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		select {
		case body := <-bodies:
			fmt.Fprint(w, body)
		default:
			server.ServeHTTP(w, r)
		}
	})
	put(t, s, "t/a", "")
	for _, body := range []string{"", "  ", "<html><body>Back soon</body></html>"} {
		bodies <- body
	}
	require.Equal(t, []string{"t/a"}, list(t, s, "t"))
}

// S3 sends the status of CompleteMultipartUpload before it knows the outcome.
func (b bucket) errorUnderStatus200IsRetried(t *testing.T) {
	var completions atomic.Int32
	s := b.behind(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodPost || !r.URL.Query().Has("uploadId") {
			server.ServeHTTP(w, r)
			return
		}
		switch completions.Add(1) {
		case 1:
			refuse(http.StatusOK, "InternalError")(w, r, server)
		case 2:
			fmt.Fprint(w, "  ") // what keeps the connection alive meanwhile
		default:
			server.ServeHTTP(w, r)
		}
	})
	data := noise(store.PartSize + 1)
	require.NoError(t, store.PutBytes(t.Context(), s, "large", data))
	requireObject(t, s, "large", data)
	require.EqualValues(t, 3, completions.Load())
}
