import { type Check, seen } from './check.js';

export const duplicateItem: Check = {
  invariant: 'INV-ITEM-001',
  code: 'DUPLICATE_ITEM_ACROSS_PAGES',
  severity: 'WARNING',
  blind: {
    code: 'ITEM_IDENTITY_NOT_OBSERVABLE',
    message: (count) => `${count} item(s) show no id, so a duplicate among them would go unseen. Set --id.`,
  },
  run({ overlaps }, { census, report, unseen }) {
    if (overlaps) return;
    unseen(census.unidentified);
    for (const { first, step, index } of census.recurrences) {
      report('PROVEN', () => {
        const id = step.ids[index];
        return {
          message: `An item of page ${first.page} is on page ${step.page} too. If the list shifted, others may have been skipped.`,
          steps: [first, step],
          evidence: [seen(first, `items[${first.ids.indexOf(id)}].id`, id), seen(step, `items[${index}].id`, id)],
        };
      });
    }
  },
};
