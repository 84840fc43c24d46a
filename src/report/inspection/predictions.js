// What the head, and the drafter, expect after the current token.

// The likeliest tokens, and the one that the text has there.
function guessList(id, title, explanation, { likeliest, actual }, colour) {
  const isListed = !actual || likeliest.some(([token]) => token === actual[0]);
  const bars = (isListed ? likeliest : [...likeliest.slice(0, -1), actual]).map(([token, logprob]) =>
    bar([piece(textOf([token])), aside(token === actual?.[0] ? "✓ in the text" : "")],
      percent(Math.exp(logprob)), Math.exp(logprob), colour));
  return element("div", { id }, element("h3", {}, title), ...bars, note(...explanation));
}

function drawPredictions() {
  const [next, afterNext] = [data.next[shownRow()], data.after_next[shownRow()]];
  const lists = [guessList("next", "The next token", ["From the last layer."], next, "c0")];
  if (afterNext) {
    const [given] = next.actual ?? next.likeliest[0];
    const [name, source] = data.model.dspark
      ? ["DSpark", "the first slot of its block"] : ["MTP", "one more layer"];
    lists.push(guessList("after-next", `The one after, by ${name}`,
      [`From ${source}, told that `, piece(textOf([given])), " is next."], afterNext, "c4"));
  }
  byId("guesses").replaceChildren(...lists);
}

