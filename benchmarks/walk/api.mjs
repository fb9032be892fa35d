// The API under every contender: `node api.mjs`. It prints its port.
// GET /<records>/<latency ms>/<asc|desc>/taps?after_ts=&after_id=&since= gives 500 records of about 230 bytes.
import { createServer } from 'node:http';

const PAGE = 500;
const START = Date.UTC(2026, 0, 1);
/** Records come in threes with one time, so ties straddle pages, and ten a second: a lookback of five minutes holds 3,000. */
const timeOf = (n) => new Date(START + Math.floor(n / 3) * 300).toISOString();
const idOf = (n) => `tx-${String(n).padStart(9, '0')}`;
const tapOf = (n) =>
  `{"transaction_id":"${idOf(n)}","tap_timestamp":"${timeOf(n)}","card_token":"c${(n * 2654435761) % 1e10}",` +
  `"route_id":"R${n % 97}","stop_id":${n % 4093},"vehicle_id":"bus-${n % 811}","fare":${(2.75 + (n % 5) / 4).toFixed(2)},` +
  `"currency":"EUR","product":"stored value","transfer":${n % 7 === 0},"zones":[1,${2 + (n % 3)}]}`;

/** Pages are rendered once, so that the API takes as little of the machine as it can. */
const rendered = new Map();

function render(from, count, step, total) {
  const key = `${from} ${count} ${step} ${total}`;
  if (!rendered.has(key)) {
    const taps = Array.from({ length: count }, (_, index) => tapOf(from + index * step));
    rendered.set(key, Buffer.from(`{"total_count":${total},"transactions":[${taps.join(',')}]}`));
  }
  return rendered.get(key);
}

let requests = 0;
let aheadMs = 0;
const server = createServer((request, response) => {
  const url = new URL(request.url, `http://${request.headers.host}`);
  if (url.pathname === '/requests') return void response.end(String(requests));
  if (url.pathname === '/clock') {
    aheadMs = Number(url.searchParams.get('ahead'));
    return void response.end();
  }
  requests++;
  const [, records, latency, order] = url.pathname.split('/');
  const [after, since] = [url.searchParams.get('after_id'), url.searchParams.get('since')];
  const step = order === 'asc' ? 1 : -1;
  const low = since ? Math.max(0, Math.ceil((Date.parse(since) - START) / 300) * 3) : 0;
  const from = after ? Number(after.slice(3)) + step : step > 0 ? low : records - 1;
  const left = Math.max(0, step > 0 ? records - from : from - low + 1);
  const count = Math.min(PAGE, left);
  const body = render(from, count, step, records);
  const date = new Date(Date.now() + aheadMs).toUTCString();
  const headers = { 'content-type': 'application/json', 'content-length': body.length, date };
  if (left > count) {
    const last = from + (count - 1) * step;
    url.searchParams.set('after_ts', timeOf(last));
    url.searchParams.set('after_id', idOf(last));
    headers.link = `<${url}>; rel="next"`;
  }
  const send = () => response.writeHead(200, headers).end(body);
  if (latency === '0') send();
  else setTimeout(send, Number(latency));
});
server.listen(0, '127.0.0.1', () => console.log(`port ${server.address().port}`));
