export const STYLE: string = `
:root { color-scheme: light dark; --error: #d93636; --warning: #c77700; --line: #8884; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1200px; margin: 1.5rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; margin-bottom: 0; } h2 { font-size: 1.1rem; margin: 1.4rem 0 0.4rem; }
.exit-1, .ERROR summary { color: var(--error); } .WARNING summary { color: var(--warning); }
small { opacity: 0.75; } summary { cursor: pointer; font-weight: 600; }
canvas { width: 100%; height: 300px; cursor: crosshair; touch-action: pan-y; }
ul { max-height: 20rem; overflow: auto; margin: 0.3rem 0 0.8rem; } li p, pre { margin: 0.1rem 0; }
li { margin-bottom: 0.5rem; } pre { white-space: pre-wrap; overflow-wrap: anywhere; }
.wide { overflow-x: auto; } table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 2px 8px; text-align: left; white-space: nowrap; border-bottom: 1px solid var(--line); }
td:nth-child(8) { font-family: monospace; white-space: normal; overflow-wrap: anywhere; min-width: 12rem; }
td:nth-child(9) { white-space: normal; } .chosen { background: #4a86e833; }
`;

/** Draws one canvas and one screen of rows, so that its cost does not grow with the DOM. */
export const SCRIPT: string = `
const $ = (id) => document.getElementById(id);
const rows = JSON.parse($('data').textContent);
rows.forEach((row, page) => { row.page = page; if (row.codes) row.marks.push('finding'); });
const LANES = [
  ['finding', 'findings', '#d93636'], ['failed', 'failures', '#c77700'], ['retry', 'retries', '#b59a00'],
  ['repeat', 'repeats', '#d1569b'], ['rewind', 'rewinds', '#8e5bd9'], ['resume', 'resumes', '#1b9e8f'],
  ['overlap', 'overlaps', '#5a9e3a'], ['walk', 'new walks', '#888'],
];
const LEFT = 84, PLOT = 140, LANE = 17, PER_SCREEN = 50;
const chart = $('chart');
let from = 0, to = rows.length, listed = rows, firstRow = 0, chosen, dragFrom;
const ms = (value) => (value === undefined ? '' : value >= 1000 ? (value / 1000).toFixed(1) + ' s' : +value.toFixed(1) + ' ms');
const width = () => chart.clientWidth - LEFT;
const xOf = (page) => LEFT + ((page - from) / (to - from)) * width();
const pageAt = (x) => Math.max(from, Math.min(to - 1, from + Math.floor(((x - LEFT) / width()) * (to - from))));

function draw(dragTo) {
  chart.width = chart.clientWidth * devicePixelRatio;
  chart.height = chart.clientHeight * devicePixelRatio;
  const pen = chart.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = '12px system-ui, sans-serif';
  const view = rows.slice(from, to);
  const each = width() / view.length, bar = Math.max(1, each > 4 ? each - 1 : each);
  const slowest = view.reduce((most, row) => Math.max(most, row.durationMs || 0), 0);
  const label = (text, x, y, align) => { pen.fillStyle = '#888'; pen.textAlign = align; pen.fillText(text, x, y); };
  label(slowest ? ms(slowest) : '', LEFT - 8, 12, 'right');
  label('latency', LEFT - 8, PLOT / 2, 'right');
  if (!slowest) label('This trace has no timings.', LEFT + 8, PLOT / 2, 'left');
  pen.fillStyle = '#4a86e8';
  for (const row of view) {
    const height = slowest ? ((row.durationMs || 0) / slowest) * PLOT : 0;
    pen.fillRect(Math.floor(xOf(row.page)), PLOT - height, bar, height);
  }
  LANES.forEach(([mark, name, colour], lane) => {
    const y = PLOT + 5 + lane * LANE;
    label(name, LEFT - 8, y + 11, 'right');
    pen.fillStyle = '#8882';
    pen.fillRect(LEFT, y, width(), LANE - 3);
    pen.fillStyle = colour;
    for (const row of view) if (row.marks.includes(mark)) pen.fillRect(Math.min(xOf(row.page), LEFT + width() - 2), y, Math.max(2, bar), LANE - 3);
  });
  const ticks = Math.min(view.length, Math.floor(width() / 120));
  for (let tick = 0; tick < ticks; tick++) {
    const page = from + Math.floor((tick * view.length) / ticks);
    label('page ' + page, xOf(page), 296, 'left');
  }
  pen.fillStyle = '#8885';
  if (dragTo !== undefined) pen.fillRect(dragFrom, 0, dragTo - dragFrom, 282);
  else if (chosen >= from && chosen < to) pen.fillRect(xOf(chosen), 0, Math.max(2, bar), 282);
  $('range').textContent = 'Pages ' + from + ' to ' + (to - 1) + '.';
}

function list(first) {
  firstRow = Math.max(0, Math.min(first, listed.length - PER_SCREEN));
  const screen = listed.slice(firstRow, firstRow + PER_SCREEN);
  $('rows').replaceChildren();
  for (const row of screen) {
    const tr = $('rows').insertRow();
    if (row.page === chosen) tr.className = 'chosen';
    const started = (new Date(row.startedAt).toJSON() || '').replace('T', ' ').replace('Z', '');
    const events = [...row.marks.filter((mark) => mark !== 'finding'), ...(row.codes || [])].join(', ');
    for (const value of [row.page, row.line, started, row.status || 'none', ms(row.durationMs), ms(row.waitedMs), row.items, row.position, events])
      tr.insertCell().textContent = value ?? '';
  }
  $('shown').textContent = (screen.length ? firstRow + 1 : 0) + ' to ' + (firstRow + screen.length) + ' of ' + listed.length;
  $('earlier').disabled = firstRow === 0;
  $('later').disabled = firstRow + PER_SCREEN >= listed.length;
}

function choose(page) {
  chosen = page;
  listed = rows;
  $('filter').value = '';
  list(page - 3);
  draw();
}

function follow() {
  const page = /^#page-([0-9]+)$/.exec(location.hash)?.[1];
  if (page === undefined || !rows[page]) return;
  from = Math.max(0, page - 50);
  to = Math.min(rows.length, +page + 50);
  choose(+page);
  $('requests').scrollIntoView();
}

$('filter').add(new Option('all', ''));
for (const [mark, name] of LANES) $('filter').add(new Option(name, mark));
$('filter').add(new Option('slowest first', 'slow'));
$('filter').onchange = ({ target: { value } }) => {
  listed = value === 'slow' ? [...rows].sort((a, b) => (b.durationMs || 0) - (a.durationMs || 0)) : rows.filter((row) => !value || row.marks.includes(value));
  list(0);
};
$('earlier').onclick = () => list(firstRow - PER_SCREEN);
$('later').onclick = () => list(firstRow + PER_SCREEN);
$('all').onclick = () => { from = 0; to = rows.length; draw(); };
chart.onpointerdown = (event) => { dragFrom = event.offsetX; chart.setPointerCapture(event.pointerId); };
chart.onpointermove = (event) => { if (dragFrom !== undefined) draw(event.offsetX); };
chart.onpointercancel = () => { dragFrom = undefined; draw(); };
chart.onpointerup = ({ offsetX }) => {
  if (dragFrom === undefined) return;
  const [low, high] = [pageAt(Math.min(dragFrom, offsetX)), pageAt(Math.max(dragFrom, offsetX))];
  if (Math.abs(offsetX - dragFrom) > 4) [from, to] = [low, high + 1];
  dragFrom = undefined;
  choose(low);
};
onresize = () => draw();
onhashchange = follow;
list(0);
draw();
follow();
`;
