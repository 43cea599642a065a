import { useEffect, useRef, type ReactNode } from "react";
import type { ThreadSummary } from "runwire";

import icon from "../icon.svg";
import { clockOrDay } from "../parts/format";
import { Icon, IconButton } from "../parts/Icon";
import { Node, statusWord } from "../parts/Status";
import { linkTo, linkToReport } from "./route";

interface Props {
  threads: ThreadSummary[];
  current?: string;
  isAtReport: boolean;
  /** On a phone, where it covers the page. */
  isOpen: boolean;
  onClose(): void;
  onErase(id: string): void;
  onMore?(): void;
  children: ReactNode;
}

export function Brand() {
  return (
    <span className="brand">
      <img src={icon} alt="" />
      runwire
    </span>
  );
}

export function Sidebar({ threads, current, isAtReport, isOpen, onClose, onErase, onMore, children }: Props) {
  const first = useRef<HTMLAnchorElement>(null);
  useEffect(() => void (isOpen && first.current?.focus()), [isOpen]);
  return (
    <nav className="sidebar" aria-label="Threads" onKeyDown={({ key }) => key === "Escape" && onClose()}>
      <header>
        <Brand />
        <IconButton icon="close" label="Close the list" className="menu" onClick={onClose} />
      </header>
      <a ref={first} className="new" href={linkTo()} onClick={onClose}>
        <Icon name="plus" />
        New thread
      </a>
      <a className="new" href={linkToReport()} aria-current={isAtReport ? "page" : undefined} onClick={onClose}>
        <Icon name="chart" />
        Report
      </a>
      <ul>
        {threads.map(({ id, title, status, updatedAt, openQuestions }) => (
          <li key={id}>
            <a href={linkTo(id)} aria-current={id === current ? "page" : undefined} onClick={onClose}>
              <span className="clipped">{title || id}</span>
              {(openQuestions || status === "running" || status === "failed") && (
                <span role="img" aria-label={statusWord(status)}>
                  <Node status={status} />
                </span>
              )}
              <span className="faint figures">{clockOrDay(updatedAt)}</span>
            </a>
            <IconButton icon="trash" label={`Delete ${title || id}`} onClick={() => onErase(id)} />
          </li>
        ))}
        {onMore && (
          <li>
            <button type="button" className="quiet" onClick={onMore}>
              Show older threads
            </button>
          </li>
        )}
      </ul>
      <footer>{children}</footer>
    </nav>
  );
}
