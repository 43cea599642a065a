import type { ComponentProps } from "react";

const THUMB = "M7 11v9H4v-9zM7 11l4-7a2.5 2.5 0 0 1 2.5 2.5V10H18a2 2 0 0 1 2 2.3l-1 6a2 2 0 0 1-2 1.7H7";
const PATHS = {
  attach: "M19 11.5l-7 7a4.6 4.6 0 0 1-6.5-6.5l7.5-7.5a3.1 3.1 0 0 1 4.4 4.4l-7.4 7.4a1.5 1.5 0 0 1-2.2-2.2L14.5 7.5",
  bad: THUMB,
  chart: "M4 4v16h16M8 15l4-5 3 3 4-6",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  down: "M12 5v14M6 13l6 6 6-6",
  edit: "M4 20l1-4.5L16 4.5l3.5 3.5-11 11zM13.5 7l3.5 3.5",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  good: THUMB,
  link: "M8 16l9-9M9 7h8v8",
  menu: "M4 7h16M4 12h16M4 17h10",
  next: "M9.5 6l6 6-6 6",
  panel: "M3.5 5h17v14h-17zM14.5 5v14",
  pause: "M8.5 5.5v13M15.5 5.5v13",
  play: "M8 5.5l11 6.5-11 6.5z",
  plus: "M12 5v14M5 12h14",
  previous: "M14.5 6l-6 6 6 6",
  retry: "M19.5 12a7.5 7.5 0 1 1-2.5-5.6L19.5 9M19.5 4.5V9H15",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7.5 7.5h9v9h-9z",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zv16M12 8.5h6.5M12 12h8M12 15.5h6.5",
  trash: "M4.5 7h15M9.5 7V4h5v3M6.5 7l1 13h9l1-13",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden>
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton({
  icon,
  label,
  className = "",
  ...rest
}: { icon: IconName; label: string } & ComponentProps<"button">) {
  return (
    <button type="button" className={`icon-button ${className}`} aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
