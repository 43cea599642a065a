import { lazy, Suspense, useEffect, useLayoutEffect, useMemo, useState } from "react";
import { WebSocketAdapter } from "runwire";
import { ThreadProvider } from "runwire/react";

import { BLANK, DraftsContext, draftsOf, forgetDrafts } from "../chat/drafts";
import type { Tab } from "../inspector/Inspector";
import { Guard } from "../parts/Guard";
import { IconButton } from "../parts/Icon";
import { Erase } from "./Erase";
import { goTo, useRoute } from "./route";
import { Sidebar } from "./Sidebar";
import { SignIn } from "./SignIn";
import { ThreadPage } from "./ThreadPage";
import { Unsent } from "./Unsent";
import { useKept } from "./useKept";
import { isRefusal, useListing } from "./useListing";
import { userOf } from "./user";
import { Welcome } from "./Welcome";

const Report = lazy(() => import("../report/Report"));

export function App() {
  const [token, setToken] = useKept("sessionStorage", "token");
  const [theme, setTheme] = useKept("localStorage", "theme");
  useLayoutEffect(() => void (document.documentElement.style.colorScheme = theme ?? ""), [theme]);
  const switchTheme = () => {
    const [system, other] = matchMedia("(prefers-color-scheme: dark)").matches ? ["dark", "light"] : ["light", "dark"];
    setTheme((theme ?? system) === system ? other : undefined);
  };
  // Nothing that one caller has loaded is shown to the next.
  return <Console key={token} token={token} onToken={setToken} onTheme={switchTheme} />;
}

function Console({ token, onToken, onTheme }: { token?: string; onToken(token?: string): void; onTheme(): void }) {
  const adapter = useMemo(() => new WebSocketAdapter({ url: ".", token }), [token]);
  const { agents, threads, hasMore, error, refresh, showMore } = useListing(adapter);
  const { threadId, runId, report } = useRoute();
  const [isMenuOpen, setMenuOpen] = useState(false);
  const [tab, setTab] = useState<Tab | undefined>(() =>
    matchMedia("(width >= 1240px)").matches ? "Agents" : undefined,
  );
  const [erasing, setErasing] = useState<string>();
  const titleOf = (wanted?: string) => threads.find(({ id }) => id === wanted)?.title;
  const title = report ? "Report" : titleOf(threadId);
  useEffect(() => void (document.title = title ? `${title} · runwire` : "runwire"), [title]);

  // The page cannot tell who a cookie stands for, so drafts outlast neither such a login nor a reload under it.
  const [isIn, isRefused] = [!!agents, isRefusal(error)];
  useEffect(() => {
    if (token) return;
    if (isRefused) forgetDrafts();
    if (!isIn) return;
    const drafts = draftsOf(userOf());
    new WebSocketAdapter({ url: ".", credentials: "omit" }).agents().catch(() => drafts.stopStoring());
  }, [token, isIn, isRefused]);

  if (isRefused) return <SignIn refusal={token && error?.message} onToken={onToken} />;
  if (!agents)
    return (
      <p className="empty" role="status">
        {error && `${error.message} Trying again…`}
      </p>
    );

  const drafts = draftsOf(userOf(token)); // only now that the server has vouched for the token
  const signOut = () => {
    forgetDrafts();
    onToken();
  };
  const erase = async (id: string) => {
    await adapter.erase(id);
    drafts.change(id, () => BLANK);
    if (id === threadId) goTo();
    refresh();
  };
  const menu = <IconButton icon="menu" label="Threads" className="menu" onClick={() => setMenuOpen(true)} />;
  return (
    <div className="shell" data-menu={isMenuOpen || undefined} data-inspector={threadId && tab}>
      <button
        type="button"
        className="skip"
        onClick={() => document.getElementById(report ? "span" : "composer")?.focus()}
      >
        Skip to the {report ? "report" : "message box"}
      </button>
      <Sidebar
        threads={threads}
        current={threadId}
        isAtReport={!!report}
        isOpen={isMenuOpen}
        onErase={setErasing}
        onMore={hasMore ? showMore : undefined}
        onClose={() => setMenuOpen(false)}
      >
        <IconButton icon="theme" label="Switch light and dark" onClick={onTheme} />
        {error && (
          <span className="faint clipped" title={error.message}>
            The list is out of date
          </span>
        )}
        {token && (
          <button type="button" className="quiet" onClick={signOut}>
            Sign out
          </button>
        )}
      </Sidebar>
      <DraftsContext value={drafts}>
        {threadId ? (
          <Guard key={threadId} value={threadId}>
            <ThreadProvider adapter={adapter} threadId={threadId}>
              <ThreadPage
                adapter={adapter}
                runId={runId}
                menu={menu}
                tab={tab}
                onTab={setTab}
                onChange={refresh}
                onErase={() => setErasing(threadId)}
              />
            </ThreadProvider>
          </Guard>
        ) : report ? (
          <Guard value="Reload the page to see the report.">
            <Suspense>
              <Report token={token} query={report} menu={menu} />
            </Suspense>
          </Guard>
        ) : (
          <Welcome adapter={adapter} agents={agents} menu={menu} />
        )}
        <Unsent current={threadId} />
      </DraftsContext>
      {erasing && (
        <Erase title={titleOf(erasing) || erasing} erase={() => erase(erasing)} onClose={() => setErasing(undefined)} />
      )}
    </div>
  );
}
