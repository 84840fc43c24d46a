// Conversations, in IndexedDB, since a file may be larger than all of localStorage.
//   headings: {id, title, updated, revision}
//   bodies:   {id, system, temperature, think, turns}
// A user's turn is {text, files: [{name, bytes, text}]}. The model's comes after it, and is
// {text, reasoning, finish, error, usage, speed}.

const formatVersion = 1;

const outcome = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

async function openDatabase() {
  const request = indexedDB.open("kogia", formatVersion);
  request.onupgradeneeded = () => {
    for (const name of ["headings", "bodies"]) {
      request.result.createObjectStore(name, { keyPath: "id" });
    }
  };
  try {
    const opened = await outcome(request);
    opened.onversionchange = () => opened.close();
    return opened;
  } catch (error) {
    if (error.name !== "VersionError") throw error;
    throw new Error("this browser holds those of a newer kogia, which are left as they are");
  }
}

let database;

// Runs `work` on both stores, and gives its result once all of it is written.
async function transact(mode, work) {
  database ??= openDatabase();
  const transaction = (await database).transaction(["headings", "bodies"], mode);
  const written = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  const result = work(transaction.objectStore("headings"), transaction.objectStore("bodies"));
  return (await Promise.all([result, written]))[0];
}

// crypto.randomUUID is missing where a page comes over plain HTTP.
const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

const storedHeadings = () => transact("readonly", (headings) => outcome(headings.getAll()));

// Null if there is none.
const loadChat = (id) => transact("readonly", async (headings, bodies) => {
  const [heading, body] = await Promise.all([headings.get(id), bodies.get(id)].map(outcome));
  return body ? { ...body, revision: heading.revision } : null;
});

// If another tab has changed the conversation, this one gets a new id, and both are kept.
const storeChat = (chat) => transact("readwrite", async (headings, bodies) => {
  const stored = await outcome(headings.get(chat.id));
  if (stored?.id === chat.id && stored.revision > chat.revision) chat.id = newId();
  const { revision, ...body } = chat;
  const [first] = chat.turns;
  const title = (first.text.trim() || first.files[0].name).slice(0, 80);
  headings.put({ id: chat.id, title, updated: Date.now(), revision: ++chat.revision });
  bodies.put(body);
});

const eraseChat = (id) => transact("readwrite", (headings, bodies) => {
  headings.delete(id);
  bodies.delete(id);
});

